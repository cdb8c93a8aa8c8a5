"""Maze: take the shortest path to the cheese."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import PLAYER, cells, shade
from latent_actions.envs.procgen.demonstrators.grids import after_moves, distances
from latent_actions.envs.procgen.demonstrators.script import key_scores

SIDE = 15
WALL, CHEESE = shade(51), shade(2)


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    grid = cells(frames, SIDE)
    passable = grid != WALL
    return key_scores(-after_moves(distances(passable, grid == CHEESE), grid == PLAYER, passable))
