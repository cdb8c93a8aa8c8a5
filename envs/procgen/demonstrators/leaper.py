"""Leaper: hop forward when no car is near and a log is in line, and hop aside from cars and from the river's ends."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, boxes, shade, shades
from latent_actions.envs.procgen.demonstrators.grids import STEPS
from latent_actions.envs.procgen.demonstrators.script import key_scores

TWIN = {"restrict_themes": True}
FROG = [shade(0, pose) for pose in range(5)]
WATER, CAR = shade(3), shade(4)
TILE = SIZE / 9
CLEARANCE, DANGER = 2.0 * TILE, 12.0
"""From the frog's centre to a car's. The twin does not show which way a car is going."""
FOOTING = np.arange(-2, 2)
"""The columns round the frog's centre that a log must cover, as it drifts during the hop."""
DROWNING, DEAD_END = 10.0, 0.7
"""The costs of open water where a hop ends, and in the lane beyond."""
EDGE, EDGE_COST = 1.0 * TILE, 4.0
"""Cars come in from the sides without warning, and logs carry the frog out."""
WAITING = 1.2
"""Keys do nothing during a hop, so a frog that keeps hopping is seldom sent into the river by a stray one."""


def _water(picture: np.ndarray, lanes: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Whether each column of the footing at (N, moves) places is open water, as (N, moves, columns)."""
    rows = ((np.clip(lanes, 0, 8) + 0.5) * TILE).astype(int)[..., None]
    columns = np.clip(x.round().astype(int)[..., None] + FOOTING, 0, SIZE - 1)
    return picture[np.arange(len(picture))[:, None, None], rows, columns] == WATER


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    picture = shades(frames)
    frog, cars = boxes(picture, FROG), boxes(picture, [CAR])
    x, y = np.moveaxis(frog.centres[:, :1] + TILE * STEPS, 2, 0)
    lanes = np.clip(y // TILE, 0, 8)

    in_lane = cars.present[:, None] & (cars.centres[:, None, :, 1] // TILE == lanes[..., None])
    gaps = np.abs(cars.centres[:, None, :, 0] - x[..., None]).min(2, where=in_lane, initial=CLEARANCE)

    hops = STEPS.any(1)
    wet = _water(picture, lanes, x).any(2) & hops
    dead_end = _water(picture, lanes - 1, x).mean(2)
    exposure = np.maximum(np.abs(x - SIZE / 2) + EDGE - SIZE / 2, 0) / EDGE
    costs = DANGER * (1 - gaps / CLEARANCE) + DROWNING * wet + DEAD_END * dead_end + EDGE_COST * exposure
    return key_scores(-STEPS[:, 1] - costs - WAITING * ~hops - 0.1 * np.abs(x / SIZE - 0.5))
