"""Keeping clear of shots and obstacles, for the games in which the player glides about a fixed screen."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from latent_actions.envs.procgen.demonstrators.frames import SIZE, widened
from latent_actions.envs.procgen.demonstrators.script import MOVES, STAY

STEPS, HOLDS = np.array([1, 2, 4, 6, 8, 11]), np.array([1, 3, 7])
"""When to look for collisions, and for how many steps a move's keys may be held."""
STRIDE, GLIDE = 2.0, 0.6
"""How far a key takes the player in a step, and how much of its last step it slides on."""
SHOT_SPEED, TRAIL = 1.6, 5
LAG = 0.5
"""By how many steps the middle of a shot follows its tip."""
SIGHT, MARGIN = 20, 4.0


def paths(centre: np.ndarray, before: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The player's (N, moves, holds, steps, 2) positions, from its (N, 2) centre now and a step ago, and its size."""
    start, half = (centre + GLIDE * (centre - before))[:, None, None, None], size[:, None, None, None] / 2
    travel = STRIDE * MOVES[:, None, None] * np.minimum(STEPS, HOLDS[:, None])[..., None]
    return np.clip(start + travel, half, SIZE - half)


def clearances(mask: np.ndarray, limit: int) -> np.ndarray:
    """How many king's moves each of (N, 64, 64) pixels is from the mask, up to `limit`."""
    steps = np.full(mask.shape, limit, np.uint8)
    for _ in range(limit):
        steps -= mask
        mask = widened(mask, 1, 1)
    return steps


def at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The values of an (N, side, side) grid that fills the frame at (N, ..., 2) positions, as floats."""
    side = values.shape[1]
    x, y = np.clip(places.T * side / SIZE, 0, side - 1).astype(int)
    return values[np.arange(len(values)), y, x].T.astype(float)


def shot_danger(routes: np.ndarray, size: np.ndarray, shots: np.ndarray, before: np.ndarray) -> np.ndarray:
    """How close each move's safest path comes to the shots, which are masks now and a step ago, as (N, moves).

    A shot's tip is the pixels that it has just covered, and it flies away from those that it covered before.
    """
    tips, around = shots & ~before, np.arange(-TRAIL, TRAIL + 1)
    games, y, x = np.unravel_index(np.flatnonzero(tips), tips.shape)
    close = np.abs(np.c_[x, y] - routes[games, STAY, 0, 0]).max(1) < SIGHT
    games, y, x = games[close], y[close], x[close]

    def middles(mask: np.ndarray) -> np.ndarray:
        padded = np.pad(mask, ((0, 0), (TRAIL, TRAIL), (TRAIL, TRAIL)))
        near = sliding_window_view(padded, (len(around), len(around)), (1, 2))[games, y, x]
        counts = np.stack([near.sum(1), near.sum(2)], 1)
        return counts @ around / np.maximum(counts.sum(2), 1)

    headings = middles(tips) - middles(before)
    velocities = SHOT_SPEED * headings / np.maximum(np.linalg.norm(headings, axis=1, keepdims=True), 1e-6)
    theirs = np.c_[x, y][:, None] + 0.5 + (STEPS[:, None] - LAG) * velocities[:, None]
    gaps = np.abs(routes[games] - theirs[:, None, None]) - size[games, None, None, None] / 2
    nearness = np.clip(1 - np.maximum(gaps[..., 0], gaps[..., 1]) / MARGIN, 0, 1.5) ** 2
    danger = np.zeros(routes.shape[:3])
    np.add.at(danger, games, nearness @ STEPS**-0.5)
    return danger.min(2)
