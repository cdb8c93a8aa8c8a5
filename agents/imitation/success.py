"""A reward under which finishing the task is never worse than lingering."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from latent_actions.agents.imitation.own_steps import terminated

BONUS = "success_bonus"
"""The key in `info` of what was added to a step's reward."""


class SuccessLasts(VecEnvWrapper):
    """An episode that terminates with `is_success` is paid as if its last running reward went on for ever.

    Push-T pays for being near the goal at every step, and ends on reaching it. So it pays best to stop just short.
    A sparse reward, or a cost for each step, has no such fault and is left as it is.
    """

    def __init__(self, venv: VecEnv, gamma: float) -> None:
        super().__init__(venv)
        self._horizon, self._running = gamma / (1 - gamma) if gamma < 1 else 0.0, np.zeros(venv.num_envs)

    def reset(self) -> Any:
        self._running = np.zeros(self.num_envs)
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        before, self._running = self._running, np.where(dones, 0, rewards).clip(min=0)
        for copy in np.flatnonzero(terminated(dones, infos)):
            if infos[copy].get("is_success"):
                infos[copy][BONUS] = float(self._horizon * before[copy])
                rewards[copy] += infos[copy][BONUS]
        return observations, rewards, dones, infos
