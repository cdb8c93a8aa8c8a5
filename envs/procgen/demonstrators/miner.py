"""Miner: dig to the nearest diamond, then to the exit, and stay out from under whatever is falling."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import BACKGROUND, PLAYER, cells, shade
from latent_actions.envs.procgen.demonstrators.grids import UNREACHABLE, after_moves, distances
from latent_actions.envs.procgen.demonstrators.script import DOWN, key_scores

SIDE = 10
BOULDER, DIAMOND, EXIT, DIRT = shade(1), shade(2), shade(6), shade(9)


def _below(marked: np.ndarray) -> np.ndarray:
    return np.pad(marked, ((0, 0), (1, 0), (0, 0)))[:, :-1]


def _reachable(steps: np.ndarray, player: np.ndarray) -> np.ndarray:
    return steps.min((1, 2), where=player, initial=UNREACHABLE) < UNREACHABLE


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    grid, before = cells(frames, SIDE), cells(previous, SIDE)
    player, diamonds, passable = grid == PLAYER, grid == DIAMOND, grid != BOULDER
    loose = diamonds | ~passable
    falling = loose & (grid != before)
    deadly = _below(falling) | _below(_below(loose) & (grid == BACKGROUND))
    goals = np.where(diamonds.any((1, 2), keepdims=True), diamonds, grid == EXIT)
    # A boulder follows a player who steps down from under it, and may seal the way back.
    overhung = _below(~passable)
    steps = distances(passable, goals, overhung)
    careful = _reachable(steps, player)
    # Where boulders bar every way, more digging may shift them.
    for resort in (goals, grid == DIRT):
        barred = ~_reachable(steps, player)
        if barred.any():
            steps[barred] = distances(passable[barred], resort[barred])
    costs = after_moves(steps + 2 * UNREACHABLE * deadly, player, passable)
    costs[careful & (overhung & player).any((1, 2)), DOWN] += UNREACHABLE
    return key_scores(-costs)
