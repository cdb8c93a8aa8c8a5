"""An environment as a user has it who has no reward."""

from typing import Any

import gymnasium as gym

from latent_actions.envs.factory import make_env


def make(name: str, **settings: Any) -> gym.Env:
    return gym.wrappers.TransformReward(make_env(name, settings), lambda _: 0.0)
