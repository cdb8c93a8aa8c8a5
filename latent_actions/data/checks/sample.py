"""As much of a recording as the checks need, in bounded memory."""

import numpy as np

from latent_actions.data.episode import is_image

GRID, POINTS, MOST_FEATURES = 8, 32, 256


def features(observations: np.ndarray) -> np.ndarray:
    """(N, F) float64: a vector's first entries, or an image's mean colours on a coarse grid."""
    if not is_image(observations.shape[1:]):
        return observations.reshape(len(observations), -1)[:, :MOST_FEATURES].astype(np.float64)
    rows, columns = (np.linspace(0, side - 1, POINTS).round().astype(int) for side in observations.shape[1:3])
    points = observations[:, rows[:, None], columns, -3:]
    cells = points.reshape(len(points), GRID, POINTS // GRID, GRID, POINTS // GRID, -1)
    return cells.mean((2, 4)).reshape(len(cells), -1)
