"""Second tasks in the worlds of LunarLander and DoorKey. Only the reward and the end of an episode differ."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.tasks import door_key
from benchmarks.tasks.vectors import Policy
from latent_actions.envs.demonstrators import Demonstrator, Infos

SPOT, HOME = np.array([0.3, 0.9]), (1, 1)


class Hovering(gym.Wrapper):
    """The lander earns up to 1 a step for staying near a spot in the air, for 400 steps."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(gym.make("LunarLander-v3", max_episode_steps=400, **settings))

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, *rest = self.env.step(action)
        return observation, max(0.0, 1 - 2 * float(np.linalg.norm(observation[:2] - SPOT))), *rest  # type: ignore[return-value]


def hoverer() -> Policy:
    def act(observation: np.ndarray) -> int:
        (x, y), (x_speed, y_speed, angle, spin) = observation[:2] - SPOT, observation[2:6]
        turn, lift = (np.clip(x / 2 + x_speed, -0.4, 0.4) - angle) / 2 - spin, -(y + y_speed) / 2
        return 2 if lift > max(abs(turn), 0.02) else 3 if turn < -0.05 else 1 if turn > 0.05 else 0

    return act


class Fetching(door_key.Pixels):
    """The key is to be brought to the top left corner, within 60 steps. The door and the goal do not matter."""

    def step(self, action: int) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        observation, _, _, _, info = super().step(action)
        done, steps = self.game.carrying is not None and tuple(self.game.agent_pos) == HOME, self.game.step_count
        return observation, done * (1 - steps / 120), done, steps >= 60, info


def fetcher() -> Demonstrator:
    def preferences(observations: Sequence[Any], infos: Infos) -> np.ndarray:
        return np.eye(len(door_key.KEYS))[[door_key.first_step(info["grid"], HOME) for info in infos]]

    return Demonstrator(preferences)
