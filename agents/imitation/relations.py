"""Linear relations that hold in most of the recorded states, such as that a block lies at its goal."""

import torch
from torch import Tensor

from latent_actions.training import doubles

MOST_ROWS, MOST_NUMBERS, ROWS_A_NUMBER, ROUNDS = 4000, 256, 10, 30
FLOOR = 1e-3
"""Added to each variance of standardised states, so that an exact relation is not infinitely sharp."""
TIGHTER = 8.0
"""A relation's deviation over all the states is this many times that over most of them."""


class Relations:
    """(B, D) standardised states → (B, R) how far each is from keeping the R relations, of which there may be none.

    Where every episode has its own goal, a near miss lies as near to the recorded states as a success does. Only
    these numbers tell the two apart. A Cauchy distribution's fit finds them, as it shrinks on to most of the states.
    """

    def __init__(self, states: Tensor) -> None:
        size, self._centre, self._scales = states.shape[1], states.mean(0), states.new_ones(0)
        self._directions = states.new_zeros(size, 0)
        if size > MOST_NUMBERS or len(states) < ROWS_A_NUMBER * size:
            return
        some = doubles(states[:: -(-len(states) // MOST_ROWS)])
        weights = torch.ones_like(some[:, 0])
        for _ in range(ROUNDS):
            centred = some - (centre := weights @ some / weights.sum())
            variances, axes = torch.linalg.eigh((centred.T * weights) @ centred / weights.sum())
            white = centred @ (whitening := axes / (variances.clamp(min=0) + FLOOR).sqrt())
            weights = 1 / (1 + white.square().sum(1))
        spreads, axes = torch.linalg.eigh(white.T @ white / len(white))
        self._centre, self._directions = centre.to(states), (whitening @ axes[:, spreads > TIGHTER**2]).to(states)
        gaps = self._gaps(states)
        self._scales = (gaps - gaps.mean(0)).square().mean(0).sqrt()

    def __call__(self, states: Tensor) -> Tensor:
        return self._gaps(states) / self._scales

    def _gaps(self, states: Tensor) -> Tensor:
        return ((states - self._centre) @ self._directions).asinh()
