"""Heist: take the shortest path to the nearest key or the gem, through the locks whose keys have been picked up."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, cells, player_box, shade, shades
from latent_actions.envs.procgen.demonstrators.grids import STEPS, after_moves, distances
from latent_actions.envs.procgen.demonstrators.script import MOVES, key_scores

SIDE = 9
CELL = SIZE / SIDE
WALL, GEM = shade(51), shade(9)
LOCKS, KEYS = ([shade(kind, theme) for theme in range(3)] for kind in (1, 2))
RING_ROWS, RING_COLUMNS = 5, (slice(60, 64), slice(56, 60), slice(52, 56))
"""Where each key is shown once the player has it. One that still lies in the maze is wider."""
SLACK = 0.4
"""How far off a passage's middle the player is sure to fit into it."""


def _cell_of(mask: np.ndarray) -> np.ndarray:
    """The (N, 64, 64) pixels of one thing → (N, 9, 9), true at its cell if it is there at all."""
    rows, columns = (((mask.any(axis).argmax(1) + 1) / CELL).astype(int) for axis in (2, 1))
    marked = np.zeros((len(mask), SIDE, SIDE), bool)
    marked[np.arange(len(mask)), rows.clip(max=SIDE - 1), columns.clip(max=SIDE - 1)] = mask.any((1, 2))
    return marked


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    # The cells are read below their centres, which the key ring may hide.
    picture, grid = shades(frames), cells(frames[:, 2:], SIDE)
    passable, goals = grid != WALL, _cell_of(picture == GEM)
    for lock, key, columns in zip(LOCKS, KEYS, RING_COLUMNS, strict=True):
        lying = picture == key
        lying[:, :RING_ROWS, columns] = False
        passable &= ~((grid == lock) & lying.any((1, 2), keepdims=True))
        goals |= _cell_of(lying)

    centre = player_box(picture)[0]
    cell, player = (centre / CELL).astype(int), np.zeros_like(goals)
    player[np.arange(len(cell)), cell[:, 1], cell[:, 0]] = True
    step = STEPS[key_scores(-after_moves(distances(passable, goals), player, passable)).argmax(1)]
    # At a junction the player also presses towards the middle, so as not to catch on a corner.
    offset = centre - (cell + 0.5) * CELL
    sides = (STEPS != 0) & (after_moves(player, player, passable) == 0)[..., None]
    protrudes = (sides & (STEPS * offset[:, None] > SLACK)).any(1) | (step == 0).all(1, keepdims=True)
    wanted = np.where(step == 0, -np.sign(offset) * protrudes, step)
    return key_scores(-np.abs(MOVES - wanted[:, None]).sum(2))
