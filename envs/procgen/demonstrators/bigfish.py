"""Bigfish: swim at the nearest fish that is clearly smaller, and keep clear of the others."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, boxes, player_box, shade, shades
from latent_actions.envs.procgen.demonstrators.script import MOVES, key_scores

FISH = [shade(2, theme) for theme in range(3)]
ASPECTS = (1.7, 1.3, 1.9)
"""Width over height, which gives the width of a fish that is partly out of sight."""
STRIDE = 3.0
SIZE_MARGIN = 0.5
CLEARANCE = (10.0, 4.0)
"""Wider than it is high, since fish swim horizontally."""
DANGER = 150.0
LANE = 1.5
"""A vertical distance counts for more, so that the player lines up with its prey first."""
EDGE, EDGE_COST = 8.0, 3.0
"""Fish come in from the sides without warning."""


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    picture = shades(frames)
    (centre, size), fish = player_box(picture), boxes(picture, FISH)
    width, height = np.moveaxis(fish.sizes, 2, 0)
    expected = height * np.select([fish.shades == look for look in FISH], ASPECTS)
    cut_off = np.abs(fish.centres[..., 0] - SIZE / 2) + width / 2 >= SIZE / 2
    width = np.where(cut_off, np.maximum(width, expected + 1), np.maximum(width, (width + expected) / 2))
    smaller = width + SIZE_MARGIN <= size.mean(1, keepdims=True)
    prey, threats = (fish.present & smaller)[:, None], (fish.present & ~smaller)[:, None]

    ends = np.clip(centre[:, None] + STRIDE * MOVES, size[:, None] / 2, SIZE - size[:, None] / 2)
    offsets = np.abs(ends[:, :, None] - fish.centres[:, None])
    to_prey = np.linalg.norm(offsets * [1, LANE], axis=3).min(2, where=prey, initial=np.inf)
    to_goal = np.where(prey.any(2), to_prey, np.linalg.norm(ends - SIZE / 2, axis=2))
    gaps = (offsets - (size[:, None, None] + fish.sizes[:, None]) / 2) / CLEARANCE
    nearness = np.maximum(1 - gaps, 0)
    danger = (np.minimum(nearness[..., 0], 1) * nearness[..., 1]).sum(2, where=threats)
    exposure = np.maximum(np.abs(ends[..., 0] - SIZE / 2) + size[:, :1] / 2 + EDGE - SIZE / 2, 0)
    return key_scores(-(to_goal + DANGER * danger + EDGE_COST * exposure) / STRIDE)
