"""Keeping what is read out of memory: large arrays are mapped from temporary files that have no name."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain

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
                file.write(np.ascontiguousarray(piece).data)
                file.flush()
        return np.asarray(np.memmap(file, dtype, "r", shape=(rows, *shape)))
    finally:
        with suppress(OSError):  # After a failed write, closing fails too and would hide the reason.
            file.close()


def gathered(episodes: Iterable[Episode]) -> Iterator[Episode]:
    """The same episodes, for keeping. Beyond the first shard's worth, their observations move to disk."""
    for index, group in enumerate(store.shards(episodes)):
        if index == 0 or all(_is_mapped(episode.observations) for episode in group):
            yield from group
            continue
        frames = spooled((block for episode in group for block in blocks(episode.observations)), on_disk=True)
        ends = np.cumsum([len(episode) + 1 for episode in group])
        for episode, observations in zip(group, np.split(frames, ends[:-1]), strict=True):
            yield replace(episode, observations=observations)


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
