"""Gymnasium's FrozenLake and Taxi, whose observations are Discrete, solved by value iteration."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

DISCOUNT, SWEEPS = 0.99, 100


def frozen_lake(**settings: Any) -> gym.Env:
    return gym.make("FrozenLake8x8-v1", is_slippery=False, **settings)


def taxi(**settings: Any) -> gym.Env:
    return gym.make("Taxi-v4", **settings)


def planner(env: Any) -> Callable[[int], int]:
    """The optimal policy of an environment in which each action has one outcome."""
    table = env.unwrapped.P
    outcomes = np.array([[table[state][action][0] for action in sorted(table[state])] for state in sorted(table)])
    _, following, rewards, ends = np.moveaxis(outcomes, 2, 0)
    values = np.zeros_like(rewards)
    for _ in range(SWEEPS):
        values = rewards + DISCOUNT * (1 - ends) * values.max(1)[following.astype(int)]
    return lambda state: int(values[state].argmax())
