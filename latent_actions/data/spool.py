"""Keeping frames out of memory: large arrays are mapped from temporary files that have no name."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from latent_actions.data import store
from latent_actions.data.episode import Episode, blocks
from latent_actions.data.limits import require_expansion
from latent_actions.errors import InputError

IN_MEMORY_BYTES = 64 * 2**20


def spooled(pieces: Iterable[np.ndarray], *, on_disk: bool = False) -> np.ndarray:
    """`numpy.concatenate`, without ever holding more than `IN_MEMORY_BYTES` of the result."""
    pieces, held, size = iter(pieces), [], 0
    for piece in pieces:
        held.append(np.array(piece) if piece.base is not None else piece)  # A view would keep its whole frame alive.
        size += piece.nbytes
        if on_disk or size > IN_MEMORY_BYTES:
            break
    else:
        return np.concatenate(held) if held else np.empty(0, np.uint8)
    rows, shape, dtype = 0, held[0].shape[1:], held[0].dtype
    with _temporary_space():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        for piece in chain(held, pieces):
            rows += len(piece)
            require_expansion(file.tell() + piece.nbytes)
            with _temporary_space():
                file.write(np.ascontiguousarray(piece, dtype).data)
                file.flush()
        return np.asarray(np.memmap(file, dtype, "r+", shape=(rows, *shape)))
    finally:
        _close(file)


def gathered(episodes: Iterable[Episode]) -> Iterator[Episode]:
    """The same episodes, for keeping. Beyond the first shard's worth, their observations move to disk."""
    for index, group in enumerate(store.shards(episodes)):
        yield from moved_to_disk(group) if index else group


def moved_to_disk(episodes: Sequence[Episode]) -> list[Episode]:
    """The same episodes. The observations that were in memory now share one temporary file."""
    held = [episode for episode in episodes if not _is_mapped(episode.observations)]
    frames = spooled((block for episode in held for block in blocks(episode.observations)), on_disk=True)
    ends = np.cumsum([len(episode) + 1 for episode in held])
    moved = {e: replace(e, observations=frames[end - len(e) - 1 : end]) for e, end in zip(held, ends, strict=True)}
    return [moved.get(episode, episode) for episode in episodes]


class ScratchFile:
    """One temporary file in which arrays wait, to be fetched once each and in any order. Their room is used again.

    A file for each copy of a vector environment would reach the limit on open files.
    """

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._vacant: dict[int, list[int]] = defaultdict(list)
        """Offsets, by the size of what was there."""

    def put(self, array: np.ndarray) -> Callable[[], np.ndarray]:
        """Returns what fetches `array`."""
        with _temporary_space():
            file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            vacant = self._vacant[array.nbytes]
            offset = file.seek(vacant.pop()) if vacant else file.seek(0, os.SEEK_END)
            file.write(np.ascontiguousarray(array).data)
            file.flush()
        return partial(self._fetch, file, offset, array.nbytes, array.dtype, array.shape)

    def close(self) -> None:
        if self._file:
            _close(self._file)

    def _fetch(self, file: IO[bytes], offset: int, size: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        file.seek(offset)
        self._vacant[size].append(offset)
        return np.frombuffer(file.read(size), dtype).reshape(shape)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # After a failed write, closing fails too and would hide the reason.
        file.close()


def _is_mapped(array: object) -> bool:
    return isinstance(array, np.memmap) or (isinstance(array, np.ndarray) and _is_mapped(array.base))


@contextmanager
def _temporary_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The frames cannot be kept in {tempfile.gettempdir()} ({error.strerror}); point TMPDIR at a disk with "
            "more room, or make them smaller with `resize`."
        ) from error
