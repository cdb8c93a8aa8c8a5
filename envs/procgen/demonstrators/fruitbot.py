"""Fruitbot: steer along the path that passes the walls with the most fruit and the least other food."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, boxes, player_box, shade, shades
from latent_actions.envs.procgen.demonstrators.script import MOVES, STAY, key_scores

WALL = shade(1)
WORTH = {WALL: -20.0} | {shade(kind, theme): worth for kind, worth in ((7, 1.0), (4, -4.0)) for theme in (0, 1)}
STRIDE, SCROLL = 4.45, 0.9
"""Pixels a step: sideways with a key held, and forwards whatever is held."""
LANES, STEPS = np.arange(-13, 14), np.arange(1, 25)
DISCOUNT = 0.93
EPSILON = 0.3
"""The share of random moves that the plan allows for, which keeps it away from narrow escapes."""
MARGIN = 1.5
"""Pixels by which to miss what is bad, and to overlap what is good."""
COAST = 0.8
"""How far the player slides on with no key held, as a share of its last step."""


def _rewards(picture: np.ndarray, x: np.ndarray, y: np.ndarray, size: np.ndarray) -> np.ndarray:
    """What the player would touch at each of (N, lanes) `x` and (N, steps) `y`, as (N, steps, lanes)."""
    things = boxes(picture, WORTH)
    worth = np.select([things.shades == look for look in WORTH], list(WORTH.values()))[..., None]
    reach = (things.sizes + size[:, None]) / 2 - MARGIN * np.sign(worth)
    across = np.clip(0.5 + (reach[..., :1] - np.abs(x[:, None] - things.centres[..., :1])) / 2, 0, 1)
    along = np.abs(y[:, None] - things.centres[..., 1:]) < reach[..., 1:]
    return (worth * along / np.maximum(along.sum(2, keepdims=True), 1)).swapaxes(1, 2) @ across


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    picture = shades(frames)
    centre, size = player_box(picture)
    drift = centre - player_box(shades(previous))[0]
    x = np.clip((centre + COAST * drift)[:, :1] + STRIDE * LANES, size[:, :1] / 2, SIZE - size[:, :1] / 2)
    rewards = _rewards(picture, x, centre[:, 1:] - SCROLL * STEPS, size) - 1e-3 * np.abs(x[:, None] - SIZE / 2)
    values = rewards[:, -1]
    for step in reversed(range(len(STEPS) - 1)):
        onward = values[:, np.clip(np.arange(len(LANES)) + np.array([[-1], [0], [1]]), 0, len(LANES) - 1)]
        values = rewards[:, step] + DISCOUNT * ((1 - EPSILON) * onward.max(1) + EPSILON * onward.mean(1))
    moves = values[:, len(LANES) // 2 + MOVES[:, 0]] - 0.01 * np.abs(MOVES).sum(1)
    # Action 9 throws a key, and easy levels have no locks.
    return key_scores(moves, moves[:, STAY] - 1)
