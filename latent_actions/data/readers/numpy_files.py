"""NumPy's files: an `.npz` of named arrays, an `.npy` of observations, or a folder with an `.npy` for each array."""

import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from gymnasium import spaces

from latent_actions.data.episode import BLOCK_VALUES, Episode
from latent_actions.data.limits import require_array_size
from latent_actions.data.readers import groups, imitation
from latent_actions.data.readers.arrays import episodes_from_arrays
from latent_actions.data.readers.context import ReadContext, naming
from latent_actions.data.readers.names import UNNAMED
from latent_actions.data.spool import spooled
from latent_actions.errors import InputError

CHUNK_KEYS = {"obs": "observations", "ta": "actions", "done": "dones", "rewards": "rewards"}
"""Of the Procgen chunks released with LAPO, `<game>/{train,test}/<n>.npz`, as LAPO's own loader reads them."""
PROCGEN_ACTIONS = 15
PICKLED = (
    "which are never unpickled; join the episodes into one array and add `episode_starts`, and save a Dict's entries "
    "under names like `obs/camera`."
)


def read_npy(path: Path, context: ReadContext) -> Iterator[Episode]:
    return episodes_from_arrays({UNNAMED: _mapped(path)}, context.name(path), context)


def read_npy_table(files: Sequence[Path], context: ReadContext) -> Iterator[Episode]:
    return groups.episodes({file.stem: _mapped(file) for file in files}, files[0].parent, context)


def read_npz(path: Path, context: ReadContext) -> Iterator[Episode]:
    if not zipfile.is_zipfile(path):
        raise InputError("It is not a whole .npz archive; save it again with numpy.savez.")
    with zipfile.ZipFile(path) as archive:
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
        arrays: dict[str, Any] = {n: _Stored(n, partial(archive.open, i), i.file_size) for n, i in members.items()}
        if {"obs", "ta", "done"} <= arrays.keys():
            arrays = {name: arrays[key] for key, name in CHUNK_KEYS.items() if key in arrays}
            context.action_space = spaces.Discrete(PROCGEN_ACTIONS)
            context.dones = context.dones or "unknown"  # Nothing says whether they mark a first or a last frame.
        yield from groups.episodes(imitation.with_flags(arrays), path, context)


def _mapped(path: Path) -> "_Stored":
    with naming(path):
        return _Stored(path.stem, lambda: path.open("rb"), path.stat().st_size, path)


class _Stored:
    """An array of which only the header is read until it is sliced.

    `numpy.load` would hold all of a zipped one in memory, and allocate whatever its header claims.
    """

    def __init__(self, name: str, opened: Callable[[], IO[bytes]], size: int, path: Path | None = None) -> None:
        self._name, self._opened, self._path = name, opened, path
        with opened() as file:
            version = np.lib.format.read_magic(file)
            read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
            (self.shape, self._fortran, self.dtype), self._start = read(file), file.tell()
        if not self.dtype.hasobject and size - self._start != math.prod(self.shape) * self.dtype.itemsize:
            raise ValueError(f"{name} has {size - self._start:,} bytes for an array of shape {self.shape}")

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self._values[rows]

    @cached_property
    def _values(self) -> np.ndarray:
        if self.dtype.hasobject:
            raise InputError(f"It holds Python objects under {self._name!r}, {PICKLED}")
        require_array_size(self.shape, self.dtype.itemsize)
        if self._path and math.prod(self.shape):
            content: np.ndarray = np.memmap(self._path, np.uint8, "r", self._start)
        else:
            with self._opened() as file:
                file.read(self._start)
                content = spooled(
                    np.frombuffer(piece, np.uint8) for piece in iter(lambda: file.read(BLOCK_VALUES), b"")
                )
        return content.view(self.dtype).reshape(self.shape, order="F" if self._fortran else "C")
