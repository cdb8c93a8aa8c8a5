"""Demonstrators with a simple flaw. Fine-tuning should mend it, and beside good episodes theirs should not count."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.tasks.vectors import lander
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


def drop(observations: Sequence[Any], infos: Infos) -> np.ndarray:
    """LunarLander: steers as the heuristic does, but misjudges its speed and comes down too fast."""
    return np.eye(4)[[lander()(observation + 0.9 * np.eye(8)[3]) for observation in observations]]


def spin(observations: Sequence[Any], infos: Infos) -> np.ndarray:
    """Pendulum: pushes the way it swings, so it gets to the top and never stays there."""
    return np.asarray(observations)[:, 2:].clip(-1, 1)
