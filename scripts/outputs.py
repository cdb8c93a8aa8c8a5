"""Checking what a command is about to replace, before it does any work."""

import re
from collections.abc import Iterable
from pathlib import Path

from latent_actions.data.readers.folders import listing
from latent_actions.errors import InputError


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """An output is never an input, under any name or link, and `--force` does not change that."""
    existing = {_identity(path): path for path in outputs if path.exists()}
    if not existing:
        return
    for path in inputs:
        if path and path.exists() and (output := existing.get(_identity(path))):
            raise InputError(f"{output} is one of this command's inputs, and would be replaced; write to another path.")


def is_foreign(output: Path, inputs: list[Path], start: bytes) -> bool:
    """Whether `output` holds something other than what this command writes, which matches `start`.

    An earlier result may lie in a folder among the `inputs`. Any other file there is an input too, and is refused.
    """
    refuse_inputs([output], inputs)
    if output.is_dir():
        raise InputError(f"{output} is a folder; give the name of a file to write.")
    if not (output.is_file() and output.stat().st_size):
        return False
    with output.open("rb") as file:
        if re.match(start, file.read(256)):
            return False
    refuse_inputs([output], (file for folder in inputs if folder.is_dir() for file in listing(folder, None)))
    return True


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
