"""Chaser: go to the nearest orb that no enemy can reach first, or else run to where there is most room."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import PLAYER, among, cells, shade
from latent_actions.envs.procgen.demonstrators.grids import UNREACHABLE, after_moves, distances
from latent_actions.envs.procgen.demonstrators.script import key_scores

SIDE = 11
WALL, STAR, ENEMIES = shade(5), shade(2), [shade(kind) for kind in (6, 7, 8)]
"""Enemies that are eggs, or that a star has made harmless, have other colours."""
ORB = 12
"""Pure green."""
HEAD_START = 2
"""By how many steps the player must beat the enemies to a place."""


def _overlaps(marked: np.ndarray) -> np.ndarray:
    """Everything moves half a cell a step. How many marked quarter cells lie under each such place."""
    rows = marked[:, 1:].astype(np.uint8) + marked[:, :-1]
    return rows[:, :, 1:] + rows[:, :, :-1]


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    quarters = cells(frames, 2 * SIDE)
    passable, player = _overlaps(quarters == WALL) == 0, _overlaps(quarters == PLAYER) == 4
    food = np.zeros_like(passable)
    # The player hides an orb half a cell before it eats it.
    food[:, ::2, ::2] = among(cells(frames, SIDE), [ORB, STAR]) | among(cells(previous, SIDE), [ORB, STAR])
    mine = distances(passable, player)
    theirs = distances(passable, passable & (_overlaps(among(quarters, ENEMIES)) > 0))
    safe = passable & ~player & (mine < theirs)
    goals = food & safe & (mine + HEAD_START < theirs)
    room = np.where(safe, theirs, -1)
    refuge = safe & (room == room.max((1, 2), keepdims=True))
    steps = distances(safe, np.where(goals.any((1, 2), keepdims=True), goals, refuge))
    # The player cannot stand still: without a key that turns it, it runs on.
    costs = np.where(player, 2 * UNREACHABLE, steps - theirs / (2 * UNREACHABLE))
    return key_scores(-after_moves(costs, player, passable))
