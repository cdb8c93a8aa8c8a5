"""Finding where a run of frames jumps, as at a cut or a reset, and where it stands still."""

import numpy as np

from latent_actions.data.episode import blocks

NOISE = 6
"""Compression moves the pixels of a repeated frame by up to about this many levels."""
CELLS = 12
NEIGHBOURS = 8
FEWEST_NEIGHBOURS = 3


def changes(frames: np.ndarray) -> np.ndarray:
    """(N - 1,) how much each of (N, H, W, C) frames differs from the one before; 0 where it repeats.

    Differences are averaged within coarse cells before their sign is dropped. Something that moves a little then
    mostly cancels, and something that jumps does not.
    """
    found = [np.empty(0)]
    edges = [np.linspace(0, side, CELLS, endpoint=False).astype(int) for side in frames.shape[1:3]]
    for before, after in zip(blocks(frames[:-1]), blocks(frames[1:]), strict=True):
        difference = after.astype(np.int16) - before
        difference[np.abs(difference) <= NOISE] = 0
        cells = np.add.reduceat(np.add.reduceat(difference, edges[0], 1, np.int32), edges[1], 2)
        found.append(np.abs(cells).sum((1, 2, 3)) + difference.any((1, 2, 3)))
    return np.concatenate(found)


def find_cuts(change: np.ndarray, threshold: float) -> np.ndarray:
    """The frames that follow a change `threshold` times as large as is usual among the moving frames near it."""
    moving = np.flatnonzero(change)
    if not threshold or len(moving) <= FEWEST_NEIGHBOURS:
        return np.empty(0, int)
    sizes = change[moving]
    around = np.lib.stride_tricks.sliding_window_view(np.pad(sizes, NEIGHBOURS, "reflect"), 2 * NEIGHBOURS + 1)
    usual = np.quantile(np.delete(around, NEIGHBOURS, 1), 0.75, axis=1)
    return moving[sizes > threshold * np.maximum(usual, np.median(sizes))] + 1


def frames_per_change(change: np.ndarray) -> int:
    """How many frames each picture is held for, where nearly all are held for a multiple of that; else 1."""
    runs = np.diff(np.flatnonzero(change))
    usual = int(np.bincount(runs).argmax()) if len(runs) >= NEIGHBOURS else 1
    return usual if usual > 1 and np.mean(runs % usual == 0) > 0.9 else 1
