"""Demonstrators with a simple flaw, which fine-tuning on the environment's reward should mend."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from latent_actions.envs.demonstrators import Infos
from latent_actions.envs.scripted import point_mass_demonstrator


def lean(observations: Sequence[Any], infos: Infos) -> np.ndarray:
    """CartPole: ignores the cart and balances the pole 3° off the vertical, so it runs off the track."""
    angle, spin = np.asarray(observations)[:, 2:].T
    return (15 * (angle - np.radians(3)) + 4 * spin)[:, None] * [-1, 1]


def veer(observations: Sequence[Any], infos: Infos) -> np.ndarray:
    """PointMass: always heads 50° to the left of the goal."""
    cos, sin = np.cos(np.radians(50)), np.sin(np.radians(50))
    misled = []
    for info in infos:
        position, goal = np.split(info["hidden_state"], 2)
        aim = position + np.array([[cos, -sin], [sin, cos]]) @ (goal - position)
        misled.append({**info, "hidden_state": np.concatenate([position, aim])})
    return point_mass_demonstrator().preferences(observations, misled)
