"""An environment as a user has it who has no reward."""

from typing import Any

import gymnasium as gym
import numpy as np

from latent_actions.agents.imitation.playing import VALIDATION_SEED
from latent_actions.envs.factory import make_env

VALIDATED: dict[int, list[list[float]]] = {}
"""For each copy and each validation, the withheld returns. Only the scoreboard reads them, once training is over."""


class Unrewarded(gym.Wrapper):
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._returns: list[float] = []
            if 0 <= seed - VALIDATION_SEED < 64:
                VALIDATED.setdefault(seed, []).append(self._returns)
        self._total = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._total += float(reward)
        if terminated or truncated:
            vars(self).get("_returns", []).append(self._total)
        return observation, 0.0, terminated, truncated, info


def make(name: str, **settings: Any) -> gym.Env:
    return Unrewarded(make_env(name, settings))


def withheld_returns() -> list[float]:
    """The mean of each validation, over as many episodes of every copy."""
    rounds = zip(*VALIDATED.values(), strict=True)
    return [float(np.mean([one[: min(map(len, copies))] for one in copies])) for copies in rounds]
