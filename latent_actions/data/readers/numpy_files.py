"""NumPy's files: an `.npz` of named arrays, an `.npy` of observations, or a folder with an `.npy` for each array."""

import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Literal

import numpy as np
from gymnasium import spaces

from latent_actions.data.episode import BLOCK_VALUES, Episode
from latent_actions.data.limits import require_array_size
from latent_actions.data.readers import imitation
from latent_actions.data.readers.arrays import episodes_from_arrays
from latent_actions.data.readers.context import ReadContext, naming
from latent_actions.data.readers.names import UNNAMED, is_known, is_needed
from latent_actions.data.spool import spooled
from latent_actions.errors import InputError

CHUNK_KEYS = {"obs": "observations", "ta": "actions", "done": "dones", "rewards": "rewards"}
"""Of the Procgen chunks released with LAPO, `<game>/{train,test}/<n>.npz`, as LAPO's own loader reads them."""
PROCGEN_ACTIONS = 15


def read_npy(path: Path, context: ReadContext) -> Iterator[Episode]:
    return episodes_from_arrays({UNNAMED: _mapped(path)}, context.name(path), context)


def read_npy_table(files: Sequence[Path], context: ReadContext) -> Iterator[Episode]:
    arrays = {file.stem: _if_known(file.stem, partial(_mapped, file), context) for file in files}
    return episodes_from_arrays(arrays, context.name(files[0].parent), context)


def read_npz(path: Path, context: ReadContext) -> Iterator[Episode]:
    if not zipfile.is_zipfile(path):
        raise InputError("It is not a whole .npz archive; save it again with numpy.savez.")
    with zipfile.ZipFile(path) as archive:
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
        if {"obs", "ta", "done"} <= members.keys():
            arrays = {name: _unzipped(archive, members[key]) for key, name in CHUNK_KEYS.items() if key in members}
            context.action_space = spaces.Discrete(PROCGEN_ACTIONS)
            # Whether a chunk's `done` marks an episode's first or last frame is not documented.
            return episodes_from_arrays(arrays, context.name(path), context, dones="unknown")
        arrays = {name: _if_known(name, partial(_unzipped, archive, info), context) for name, info in members.items()}
        if members.keys() >= imitation.NPZ_KEYS:
            arrays = imitation.with_flags(arrays, _unzipped(archive, members["indices"]))
    return episodes_from_arrays(arrays, context.name(path), context)


def _if_known(name: str, load: Callable[[], np.ndarray], context: ReadContext) -> np.ndarray:
    """An array that has no part in the table is not read, and one that may have none is allowed to be unreadable."""
    with suppress(*[] if is_needed(name, context) else [InputError]):
        if is_known(name, context):
            return load()
    return np.empty(0)


def _header(file: IO[bytes], size: int, name: str) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype]:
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
        shape, order, dtype = _header(file, path.stat().st_size, path.stem)
        return np.memmap(file, dtype, "r", file.tell(), shape, order) if math.prod(shape) else np.empty(shape, dtype)


def _unzipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> np.ndarray:
    """`numpy.load` would hold the whole array in memory, and allocate whatever its header claims."""
    with archive.open(info) as file:
        shape, order, dtype = _header(file, info.file_size, info.filename[:-4])
        content = spooled(np.frombuffer(piece, np.uint8) for piece in iter(lambda: file.read(BLOCK_VALUES), b""))
    return content.view(dtype).reshape(shape, order=order)
