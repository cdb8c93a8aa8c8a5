"""`.npy` files: observations alone, or a folder with one file for each array, such as `obs.npy` and `actions.npy`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Literal

import numpy as np

from latent_actions.data.episode import Episode
from latent_actions.data.limits import require_array_size
from latent_actions.data.readers.arrays import UNNAMED, episodes_from_arrays
from latent_actions.data.readers.intake import Intake, naming
from latent_actions.errors import InputError

SUFFIXES = (".npy",)


def read(path: Path, intake: Intake) -> Iterator[Episode]:
    return episodes_from_arrays({UNNAMED: _mapped(path)}, intake.name(path), intake)


def read_table(files: Sequence[Path], intake: Intake) -> Iterator[Episode]:
    return episodes_from_arrays({file.stem: _mapped(file) for file in files}, intake.name(files[0].parent), intake)


def read_header(file: IO[bytes], size: int, name: str) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype]:
    """The shape, order and type of an array of `size` bytes, header included, once they are found safe to read."""
    version = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if dtype.hasobject:
        raise InputError(
            f"It holds Python objects under {name!r}, which are never unpickled; join the episodes into one array "
            "and add `episode_starts`, and save a Dict's entries under names like `obs/camera`."
        )
    require_array_size(shape, dtype.itemsize)
    if size - file.tell() != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{name} has {size - file.tell():,} bytes for an array of shape {shape}")
    return shape, "F" if fortran else "C", dtype


def _mapped(path: Path) -> np.ndarray:
    with naming(path), path.open("rb") as file:
        shape, order, dtype = read_header(file, path.stat().st_size, path.stem)
        return np.memmap(file, dtype, "r", file.tell(), shape, order) if math.prod(shape) else np.empty(shape, dtype)
