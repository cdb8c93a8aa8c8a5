"""Jumper: take the shortest way to the carrot, or out of the frame where the compass points, and land well."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, among, shade, shades, widened
from latent_actions.envs.procgen.demonstrators.grids import distances
from latent_actions.envs.procgen.demonstrators.script import MOVES, key_scores

TWIN = {"restrict_themes": True}
CARROT, SPIKE, TRAIL = shade(1), shade(2), shade(59)
WALLS = [shade(6), shade(7)]
CENTRE = SIZE // 2
DIAL, NEEDLE_RED = np.s_[:, 2:17, 47:62, 0], 252
SIDE = SIZE // 2 + 2
"""Paths are found on every second pixel, inside an open border that stands for all that is out of sight."""
MIDDLE = SIDE // 2


def _beacon(frames: np.ndarray) -> np.ndarray:
    """The (N, side, side) cell of the border that the compass points at."""
    needle = frames[DIAL] == NEEDLE_RED
    bearing = np.stack([needle.sum(axis) @ np.arange(-7, 8) for axis in (2, 1)]) + 1e-3
    rows, columns = np.rint((SIDE - 1) / 2 * (1 + bearing / np.abs(bearing).max(0))).astype(int)
    beacon = np.zeros((len(frames), SIDE, SIDE), bool)
    beacon[np.arange(len(frames)), rows, columns] = True
    return beacon


def _grid(mask: np.ndarray) -> np.ndarray:
    return np.pad(mask[:, ::2, ::2], ((0, 0), (1, 1), (1, 1)))


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    picture = shades(frames)
    walls, spikes, carrot = among(picture, WALLS), widened(picture == SPIKE, 2, 2), _grid(picture == CARROT)
    goals = np.where(carrot.any((1, 2), keepdims=True), carrot, _beacon(frames))
    passable = ~_grid(widened(walls, 1, 1) | spikes)
    passable[:, MIDDLE, MIDDLE] = True
    steps = distances(passable, goals)

    # The distance that is left after the best landing from each cell, steering a cell across for each cell down.
    footing = _grid(np.roll(walls, -3, 1)) | goals
    landing = steps[:, -1]
    for row in range(SIDE - 2, MIDDLE - 1, -1):
        steered = np.minimum(landing, np.minimum(np.roll(landing, 1, 1), np.roll(landing, -1, 1)) + 0.01)
        landing = np.where(footing[:, row] | ~passable[:, row], steps[:, row], steered)

    # The player leaves a trail. It jumps as late as it can, since a jump under an overhang is wasted.
    falling = (picture[:, CENTRE - 4 : CENTRE - 2, CENTRE - 4 : CENTRE + 4] == TRAIL).any((1, 2))[:, None]
    columns, here = MIDDLE + MOVES[:, 0], steps[:, MIDDLE, MIDDLE, None]
    level, above = (np.minimum(steps[:, row, columns], here + 1) for row in (MIDDLE, MIDDLE - 1))
    climb = (above.min(1, keepdims=True) < here) & (falling | (level.min(1, keepdims=True) >= here))
    across = np.where(falling, landing[:, columns], np.where(climb, above, level))
    return key_scores(-across - ((MOVES[:, 1] < 0) != climb))
