"""Where unfinished work is kept, so that the same command can take it up again.

Work resumes by running its code again. Inside `checkpointing`, every `Trainer.fit` and `collect` saves itself as it
goes and first looks for what it saved before, so finished ones return at once and the interrupted one continues.
A command with one task needs only

    with resumable(out, "encoder", fingerprint(settings, digest(data)), force=force):
        EBVAE(...).learn(data).save(out)
"""

import hashlib
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from latent_actions.errors import InputError
from latent_actions.storage.files import MANIFESTS, PARTIAL, UNFINISHED, UnreadableError, reading, remove_own
from latent_actions.storage.locks import locked

SECONDS_BETWEEN_SAVES = 30.0
"""The clock decides only when work is saved, never what is computed."""
CHECKPOINT_FOLDERS = (f"*-{'[0-9a-f]' * 8}/from-episode-*", f"*-{'[0-9a-f]' * 8}", "agent")
"""Within a task's folder, deepest first: the parts of a recording, what `Checkpoints.place` names, and PPO's agent."""


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def as_stored(values: dict[str, Any]) -> dict[str, Any]:
    """Settings as JSON, without those that are not set."""
    return json.loads(json.dumps({name: value for name, value in values.items() if value is not None}, default=str))


@dataclass
class Checkpoints:
    """The checkpoints of one task, each a folder in `folder`. Nothing is made until one is saved."""

    folder: Path
    _calls: Counter[str] = field(default_factory=Counter)
    _last_due: float = field(default_factory=time.monotonic)

    def place(self, name: str, *description: Any) -> Path:
        """The folder for the next piece of work with this name and description, the same each time the task runs."""
        key = fingerprint(name, *description)
        self._calls[key] += 1
        words = re.sub(r"\W+", "-", name)
        return self.folder / f"{words}-{fingerprint(key, self._calls[key])[:8]}"

    def due(self) -> bool:
        """True once in every `SECONDS_BETWEEN_SAVES`."""
        if time.monotonic() - self._last_due < SECONDS_BETWEEN_SAVES:
            return False
        self._last_due = time.monotonic()
        return True


_current: ContextVar[Checkpoints | None] = ContextVar("checkpoints", default=None)


def current_checkpoints() -> Checkpoints | None:
    return _current.get()


@contextmanager
def checkpointing(folder: Path | None) -> Iterator[None]:
    """Keep the block's checkpoints in `folder`, which must hold none from other settings or data; or keep none."""
    token = _current.set(None if folder is None else Checkpoints(folder))
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def restoring(checkpoint: Path) -> Iterator[None]:
    """A checkpoint that cannot be read has a cure that other files lack."""
    try:
        with reading(checkpoint):
            yield
    except UnreadableError as error:
        cause, _ = error.args
        raise UnreadableError(cause, f"delete {checkpoint}, and that part will be done again.") from error


@dataclass(frozen=True)
class Unfinished:
    """The tasks that were begun in `out`. Each has a folder named after it and its fingerprint."""

    out: Path

    def folder(self, task: str, task_fingerprint: str) -> Path:
        return self.out / UNFINISHED / f"{task}-{task_fingerprint}"

    def fingerprints(self, task: str) -> set[str]:
        """Those under which `task` has saved anything."""
        return {
            folder.name.removeprefix(f"{task}-")
            for folder in self._folders(task)
            if any((checkpoint / name).exists() for checkpoint in _checkpoints(folder) for name in MANIFESTS)
        }

    def discard(self, task: str, *, but: str | None = None) -> None:
        """Delete the checkpoints of `task`, but for those with one fingerprint."""
        for folder in self._folders(task):
            if but is None or folder != self.folder(task, but):
                self.remove(folder)
        self.tidy()

    def remove(self, folder: Path) -> None:
        """Delete the checkpoints in one task's `folder`, and nothing else that is there."""
        for checkpoint in _checkpoints(folder):
            remove_own(checkpoint)
        with suppress(OSError):
            folder.rmdir()

    def tidy(self) -> None:
        """Half-written checkpoints are cleared when they are next saved."""
        for folder in self._folders("*", PARTIAL):  # Release 0.1.0 renamed a folder to delete it.
            self.remove(folder)
        with suppress(OSError):
            (self.out / UNFINISHED).rmdir()

    def _folders(self, task: str, suffix: str = "") -> list[Path]:
        return list((self.out / UNFINISHED).glob(f"{task}-{'[0-9a-f]' * 16}{suffix}"))


def _checkpoints(folder: Path) -> list[Path]:
    return [checkpoint for pattern in CHECKPOINT_FOLDERS for checkpoint in folder.glob(pattern)]


@contextmanager
def resumable(out: Path, task: str, task_fingerprint: str, *, force: bool = False) -> Iterator[bool]:
    """Lock `out` and checkpoint the block, which saves its result there. Yields whether this is a resumption.

    Checkpoints from other settings or data are refused or, with `force`, deleted once the block has succeeded, so
    that a mistyped command costs nothing.
    """
    with locked(out):
        unfinished = Unfinished(out)
        found = unfinished.fingerprints(task)
        if found and task_fingerprint not in found and not force:
            raise InputError(
                f"{out} holds an unfinished {task} that does not match these settings and data; repeat the command "
                "that began it, choose another --out, or add --force to start again."
            )
        unfinished.tidy()
        with checkpointing(unfinished.folder(task, task_fingerprint)):
            yield task_fingerprint in found
        unfinished.discard(task)
