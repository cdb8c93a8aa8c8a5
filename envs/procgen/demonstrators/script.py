"""What a script is, and the keys that it scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

N_ACTIONS = 15
DOWN, STAY = 3, 4
MOVES = np.array([(x, y) for x in (-1, 0, 1) for y in (1, 0, -1)])
"""The (x, y) direction of each move in the frame, where y points down."""


@dataclass(frozen=True)
class Script:
    """A stateless policy that reads the plainly rendered twin of a game on easy difficulty.

    Attributes:
        preferences: From the twin's (N, 64, 64, 3) frames and the frames before them (the same ones, on an episode's
            first step) to (N, 15) scores. The highest is the action taken. Special keys that do nothing get -inf.
        twin: Rendering options that the twin needs, besides flat colours and no background.
    """

    preferences: Callable[[np.ndarray, np.ndarray], np.ndarray]
    twin: Mapping[str, Any] = field(default_factory=dict)


def key_scores(moves: np.ndarray, *specials: np.ndarray) -> np.ndarray:
    """(N, 9) scores of the moves and (N,) scores of the first few special keys → (N, 15).

    Among equal moves the one with fewer arrow keys wins.
    """
    scores = np.full((len(moves), N_ACTIONS), -np.inf)
    scores[:, : len(MOVES)] = moves - 1e-3 * np.abs(MOVES).sum(1)
    for key, special in enumerate(specials, len(MOVES)):
        scores[:, key] = special
    return scores
