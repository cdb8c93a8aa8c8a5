"""Shortest paths for the games that are played on a grid."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.script import MOVES

STEPS = np.where(MOVES[:, :1] == 0, MOVES, MOVES * [1, 0])
"""On a grid a diagonal move is a horizontal step."""
UNREACHABLE = 250


def distances(passable: np.ndarray, goals: np.ndarray, no_descent: np.ndarray | None = None) -> np.ndarray:
    """The number of steps from each cell to the nearest goal, never stepping down from a cell in `no_descent`.

    All the arrays are (N, side, side).
    """
    # Inside a border, and flattened, a cell's neighbours are at fixed offsets.
    border, row = ((0, 0), (1, 1), (1, 1)), passable.shape[2] + 2
    frontier, unseen = np.pad(goals, border).ravel(), np.pad(passable & ~goals, border).ravel()
    descends = ~np.pad(np.zeros_like(goals) if no_descent is None else no_descent, border).ravel()[row:-row]
    steps = np.full(len(frontier), UNREACHABLE)
    for count in range(UNREACHABLE):
        if not frontier.any():
            break
        steps[frontier] = count
        beside = frontier[row - 1 : -row - 1] | frontier[row + 1 : -row + 1]
        frontier[row:-row] = (beside | frontier[: -2 * row] | (frontier[2 * row :] & descends)) & unseen[row:-row]
        unseen &= ~frontier
    return steps.reshape(len(goals), -1, row)[:, 1:-1, 1:-1]


def after_moves(values: np.ndarray, player: np.ndarray, passable: np.ndarray) -> np.ndarray:
    """The (N, 9) values of the cells in which the moves end. The arguments are (N, side, side)."""
    games, side = np.arange(len(values))[:, None], values.shape[1]
    row, column = np.divmod(player.reshape(len(values), -1).argmax(1)[:, None], side)
    rows, columns = np.clip(row + STEPS[:, 1], 0, side - 1), np.clip(column + STEPS[:, 0], 0, side - 1)
    return np.where(passable[games, rows, columns], values[games, rows, columns], values[games, row, column])
