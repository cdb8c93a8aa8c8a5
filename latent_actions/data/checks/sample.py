"""Observations as a few numbers each, which is all that the checks need."""

import numpy as np

from latent_actions.data.episode import is_image

GRID, SIDE, MOST_FEATURES = 6, 64, 256


def features(observations: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(N, F) float64 of those `rows`: a vector's first entries, or an image's mean colours on a coarse grid."""
    if not is_image(observations.shape[1:]):
        flat = np.unravel_index(np.arange(min(observations[0].size, MOST_FEATURES)), observations.shape[1:])
        return observations[(rows[:, None], *flat)].astype(np.float64)
    small = thumbnails(observations)
    down, across = (_tents(side) for side in small.shape[1:3])
    cells = [across @ (down @ small[row].reshape(small.shape[1], -1)).reshape(GRID, small.shape[2], -1) for row in rows]
    return np.array(cells, np.float64).reshape(len(rows), GRID * GRID * small.shape[3])


def thumbnails(images: np.ndarray) -> np.ndarray:
    """A view with fewer than twice `SIDE` pixels a side, and the last three channels."""
    down, across = (max(1, side // SIDE) for side in images.shape[1:3])
    return images[:, ::down, ::across, -3:]


def _tents(side: int) -> np.ndarray:
    """(GRID, side) weights that overlap, so that a small move of anything is a small and linear change."""
    weights = np.maximum(0, 1 - np.abs(np.linspace(0, GRID - 1, side) - np.arange(GRID)[:, None]))
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
