"""Checking what a command is about to replace, before it does any work."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from latent_actions.agents.checkpoints.files import is_zoo_folder
from latent_actions.data.readers.folders import listing
from latent_actions.errors import InputError
from latent_actions.storage.files import is_ours

HEAD = 1024
"""The bytes by which an earlier result is known."""


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """An output is never an input, under any name or link, and `--force` does not change that.

    What a run or an encoder among the `inputs` learned from is an input too.
    """
    existing = {_identity(path): path for path in outputs if path.exists()}
    if not existing:
        return
    for path in _with_their_own(inputs):
        if path.exists() and (output := existing.get(_identity(path))):
            raise InputError(f"{output} is one of this command's inputs, and would be replaced; write to another path.")


def is_foreign(output: Path, inputs: list[Path], start: bytes) -> bool:
    """Whether `output` holds something other than what this command writes, which matches `start`.

    An earlier result may lie in a folder among the `inputs`. Any other file there is an input too, and is refused.
    """
    refuse_inputs([output], inputs)
    if output.is_dir():
        raise InputError(f"{output} is a folder; give the name of a file to write.")
    folders = [path for path in _with_their_own(inputs) if path.is_dir()]
    recordings = [folder for folder in folders if not (is_ours(folder) or is_zoo_folder(folder))]
    # A GIF among recordings is read as one, whoever wrote it.
    recordings = recordings if output.suffix.lower() == ".gif" else []
    if output.resolve().parent in (folder.resolve() for folder in recordings):
        raise InputError(
            f"{output} would lie among this command's inputs, and be read as one; write to another folder."
        )
    if not (output.is_file() and output.stat().st_size):
        return False
    with output.open("rb") as file:
        earlier = bool(re.match(start, file.read(HEAD), re.DOTALL))
    refuse_inputs([output], (file for folder in (recordings if earlier else folders) for file in listing(folder, None)))
    return not earlier


def _with_their_own(inputs: Iterable[Path | None]) -> Iterator[Path]:
    """Each input, and those that it names if it is a run, a part of one, or an encoder."""
    for path in filter(None, inputs):
        yield path
        part_of_run = path.stem == "agent" or is_ours(path)
        for manifest in (path / "config.json", path / "origin.json", *[path.parent / "config.json"] * part_of_run):
            with suppress(OSError, ValueError, LookupError, TypeError):  # Opening it says what is wrong with it.
                named = list(_paths_in(json.loads(manifest.read_bytes())["settings"]))
                yield manifest
                yield from filter(_is_there, (Path(name + suffix) for name in named for suffix in ("", ".zip")))


def _is_there(path: Path) -> bool:
    """A run from another machine may name a folder that cannot even be looked into here."""
    return os.access(path, os.F_OK)


def _paths_in(settings: Any) -> Iterator[str]:
    """A manifest stores each of its inputs as an absolute path."""
    if isinstance(settings, dict | list):
        for value in settings.values() if isinstance(settings, dict) else settings:
            yield from _paths_in(value)
    elif isinstance(settings, str) and Path(settings).is_absolute():
        yield settings


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
