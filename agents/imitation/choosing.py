"""Which reward to learn from, by what the environment's own says."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from latent_actions.agents.imitation.playing import Played

Reward = Literal["environment", "imitation", "both"]
SPARSE = 0.1
"""A reward is sparse if under this share of the steps differ from its commonest value."""


def reward_for(played: Sequence[Played], recorded: Sequence[np.ndarray], images: bool) -> Reward:
    """From some episodes, and any rewards that were recorded.

    A constant other than zero says something where episodes terminate, as in CartPole. On images, a sparse reward is
    used alone: a policy's features are too coarse a measure to add to it.
    """
    own = np.concatenate([rewards for one in played for rewards in one.rewards])
    values, counts = np.unique(np.concatenate([own, *recorded]), return_counts=True)
    if len(values) == 1:
        return "environment" if values[0] and any(any(one.ended) for one in played) else "imitation"
    if not own.any() and counts.max() < (1 - SPARSE) * counts.sum():
        return "imitation"  # The recordings were scored by something that this environment lacks.
    return "both" if counts.max() > (1 - SPARSE) * counts.sum() and not images else "environment"


def imitation_weight(played: Sequence[Played], gamma: float) -> float:
    """Beside the environment's reward, imitating for ever is worth its usual stream and its largest event."""
    rewards = np.concatenate([rewards for one in played for rewards in one.rewards])
    return float(np.abs(rewards).mean() + (1 - gamma) * (np.ptp(rewards) or 1))
