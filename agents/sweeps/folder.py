"""A sweep on disk: which run folder each cell has, and whether it is finished."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from latent_actions.agents.reports.sweep import MANIFEST, RUN_ROWS, TABLE
from latent_actions.agents.runs.folder import CONFIG
from latent_actions.agents.sweeps.commands import COMMANDS, TRAIN, Command
from latent_actions.agents.sweeps.grid import VARIANT, Cell, text
from latent_actions.errors import InputError
from latent_actions.storage.files import read_manifest, reading, write_manifest
from latent_actions.storage.resuming import fingerprint

FORMAT_VERSION = 1
RUNS, LOGS = "runs", "logs"
LONGEST_NAME = 160
"""In bytes. File systems allow 255."""


@dataclass
class SweepFolder:
    """A cell is known by its settings and not by its name, so a grid can be rearranged without losing its runs.

    Attributes:
        runs: For each run folder's name, its `settings` and the stamp of its `inputs`.
    """

    path: Path
    command: Command = TRAIN
    runs: dict[str, dict[str, Any]] = field(default_factory=dict)
    _stamps: dict[Path, str] = field(default_factory=dict)
    _numbers: dict[str, int] = field(default_factory=dict)
    _code: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def open_or_new(cls, path: Path, command: Command = TRAIN) -> "SweepFolder":
        """Writes nothing. Other files, such as the grid itself, may share the folder."""
        if not (path / MANIFEST).exists():
            if path.is_file() or any((path / name).exists() for name in (RUNS, LOGS, TABLE, RUN_ROWS, CONFIG)):
                raise InputError(f"{path} already holds something that is not a sweep; choose another --out.")
            return cls(path, command)
        content = read_manifest(path / MANIFEST, "sweep", FORMAT_VERSION)
        with reading(path / MANIFEST):
            runs, stored = content["runs"], COMMANDS[content.get("command", TRAIN.name)]
            for run in runs.values():
                run["settings"] = stored.completed(run["settings"])
        if stored is not command:
            raise InputError(f"{path} holds a sweep of {stored.name}, and not of {command.name}; choose another --out.")
        return cls(path, command, runs)

    def save(self) -> None:
        write_manifest(self.path / MANIFEST, "sweep", FORMAT_VERSION, {"command": self.command.name, "runs": self.runs})

    def place(self, cells: Sequence[Cell]) -> list[str]:
        """The name of each cell's run: the one with its settings, or else one that it extends, or else a new one."""
        known = {fingerprint(run["settings"]): name for name, run in self.runs.items()}
        wanted = {fingerprint(cell.identity) for cell in cells}
        unwanted = (name for key, name in known.items() if key not in wanted)
        spare = _SpareRuns(self.command, {name: self.runs[name]["settings"] for name in unwanted})
        taken = {name.lower(): name for name in self.runs}  # Some file systems ignore case.
        for cell in cells:
            if (key := fingerprint(cell.identity)) in known:
                continue
            if not (name := spare.take(cell.identity)):
                name = self._new_name(cell, taken)
                taken[name.lower()] = name
                self.runs[name] = {"inputs": self._stamp(cell)}
            self.runs[name]["settings"] = cell.identity
            known[key] = name
        return [known[fingerprint(cell.identity)] for cell in cells]

    def run_path(self, name: str) -> Path:
        return self.path / RUNS / name

    def finished(self, name: str, cell: Cell) -> dict[str, Any] | None:
        """The run's metrics, if its command would have nothing to do. Where there is doubt, that is left to it."""
        settings = {key: value for key, value in cell.identity.items() if key not in cell.inputs}
        try:
            metrics = self.command.finished(self.run_path(name), cell.settings, settings)
        except InputError:
            return None
        return metrics if metrics is not None and self.runs[name].get("inputs") == self._stamp(cell) else None

    def accept_inputs(self, name: str, cell: Cell) -> None:
        """Call this once the command has succeeded on them."""
        if self.runs[name].get("inputs") != self._stamp(cell):
            self.runs[name]["inputs"] = self._stamp(cell)
            self.save()

    def _stamp(self, cell: Cell) -> str:
        """Of the input files and the user's own code. Sizes and times stand in for contents, as those are large."""
        for path in set(cell.inputs.values()).difference(self._stamps):
            files = sorted(path.rglob("*")) if path.is_dir() else [path, path.with_name(path.name + ".zip")]
            found = [(file.name, file.stat()) for file in files if file.is_file()]
            self._stamps[path] = fingerprint([(name, status.st_size, status.st_mtime_ns) for name, status in found])
        named = fingerprint([cell.identity[name] for name in self.command.naming_code])
        if named not in self._code:
            self._code[named] = self.command.code(cell.settings)
        return fingerprint({name: self._stamps[path] for name, path in cell.inputs.items()}, *self._code[named])

    def _new_name(self, cell: Cell, taken: dict[str, str]) -> str:
        name = _name(cell.labels)
        if holder := taken.get(name.lower()):
            # A fixed value has changed. The earlier run stays, and the new one's name says how it differs.
            old = self.runs[holder]["settings"]
            changed = {self.command.short_name(key): text(v) for key, v in cell.identity.items() if v != old[key]}
            name = _name(changed | cell.labels)
        numbered = name
        while numbered.lower() in taken:
            self._numbers[name] = self._numbers.get(name, 1) + 1
            numbered = f"{name},{self._numbers[name]}"
        return numbered


class _SpareRuns:
    """The runs that no cell has, indexed so that finding one to extend does not take longer as they grow in number."""

    def __init__(self, command: Command, runs: dict[str, dict[str, Any]]) -> None:
        self._command = command
        self._named_after: set[tuple[str, ...]] = set()
        self._queues: dict[str, dict[tuple[int, int], deque[tuple[int, str]]]] = defaultdict(lambda: defaultdict(deque))
        for order, (name, settings) in enumerate(runs.items()):
            # If one of these changed, the folder would come to bear the wrong name.
            kept = tuple(key for key in command.extending if f"{key}=" in name)
            self._named_after.add(kept)
            self._queues[self._lineage(settings, kept)][command.extent(settings)].append((order, name))

    def take(self, settings: dict[str, Any]) -> str | None:
        """The name of the earliest run that `settings` extend."""
        steps, stage = self._command.extent(settings)
        fitting = [
            queue
            for kept in self._named_after
            for (old_steps, old_stage), queue in self._queues[self._lineage(settings, kept)].items()
            if queue and old_steps <= steps and old_stage <= stage
        ]
        return min(fitting, key=lambda queue: queue[0]).popleft()[1] if fitting else None

    def _lineage(self, settings: dict[str, Any], kept: tuple[str, ...]) -> str:
        """The same for runs of which one might extend the other without changing the `kept` settings."""
        free = set(self._command.extending).difference(kept)
        return fingerprint({name: value for name, value in settings.items() if name not in free})


def _name(labels: dict[str, str]) -> str:
    """Such as `cloning,env=CartPole-v1,labels=32,seed=0`, which needs no quotes in a shell."""
    words = []
    for key in sorted(labels, key=lambda key: (key != VARIANT, key == "seed")):
        value = labels[key].removeprefix("LatentActions/") if key == "env" else labels[key]
        word = re.sub(r"[^\w.+-]+", "_", value).strip("_")
        words.append(word if key == VARIANT else re.sub(r"[^\w.]+", "_", key) + f"={word}")
    start = ",".join(words[:-1]).encode()[:LONGEST_NAME].decode(errors="ignore")
    return ",".join(filter(None, [start, words[-1]]))
