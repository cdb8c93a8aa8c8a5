"""Gymnasium's `TransformAction` and `TransformObservation`, for a `VecEnv`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper


class VecTransformAction(VecEnvWrapper):
    """`transform` takes a batch of actions in `space`."""

    def __init__(self, venv: VecEnv, transform: Callable[[np.ndarray], np.ndarray], space: spaces.Space) -> None:
        super().__init__(venv, action_space=space)
        self._transform = transform

    def reset(self) -> Any:
        return self.venv.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(self._transform(actions))

    def step_wait(self) -> Any:
        return self.venv.step_wait()


class VecTransformObservation(VecEnvWrapper):
    """`transform` takes one observation to one in `space`."""

    def __init__(self, venv: VecEnv, transform: Callable[[Any], Any], space: spaces.Box) -> None:
        super().__init__(venv, observation_space=space)
        self._transform, self._batches = transform, batch_space(venv.observation_space, venv.num_envs)

    def reset(self) -> np.ndarray:
        return self._each(self.venv.reset())

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info["terminal_observation"] = self._transform(info["terminal_observation"])
        return self._each(observations), rewards, dones, infos

    def _each(self, batch: Any) -> np.ndarray:
        return np.stack([self._transform(observation) for observation in iterate(self._batches, batch)])
