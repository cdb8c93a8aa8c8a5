"""Two of Gymnasium's Box2D tasks whose actions are not Discrete, and their demonstrators."""

from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

from latent_actions.envs.demonstrators import Demonstrator, Infos

LEVELS, REPEAT = 5, 4


class SteppedLander(gym.ActionWrapper):
    """LunarLanderContinuous with five levels for each engine."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(gym.make("LunarLanderContinuous-v3", **settings))
        self.action_space = gym.spaces.MultiDiscrete([LEVELS, LEVELS])

    def action(self, action: np.ndarray) -> np.ndarray:
        return np.linspace(-1, 1, LEVELS, dtype=np.float32)[action]


class CarRacing(gym.Wrapper):
    """Each action lasts four frames, as is usual. The `hidden_state` is for the demonstrator alone."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(gym.make("CarRacing-v3", disable_env_checker=True, **settings))

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(**options)[0], self._info()

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        game: Any = self.unwrapped
        total = 0.0
        with mock.patch.object(game, "_render"):  # Drawing takes nearly all the time.
            for _ in range(REPEAT):
                _, reward, terminated, truncated, _ = self.env.step(action)
                total += float(reward)
                if terminated or truncated:
                    break
        return game._render("state_pixels"), total, terminated, truncated, self._info()

    def _info(self) -> dict[str, Any]:
        """The speed, and the bearings of the road's middle near and far ahead."""
        game: Any = self.unwrapped
        hull, road = game.car.hull, np.array(game.track)[:, 2:] @ [1, 1j]
        offsets = road - complex(*hull.position)
        ahead = offsets.take(np.abs(offsets).argmin() + np.array([4, 9]), mode="wrap")
        return {"hidden_state": np.array([hull.linearVelocity.length, *np.angle(ahead / np.exp(1j * hull.angle) / 1j)])}


def drive(observations: Sequence[Any], infos: Infos) -> np.ndarray:
    speed, near, far = np.array([info["hidden_state"] for info in infos]).T
    slow = 65 - 40 * np.minimum(1, 2 * np.abs(far)) - speed
    return np.stack([np.clip(-near, -1, 1), np.clip(slow / 20, 0, 0.6), np.clip(-slow / 30, 0, 0.6)], 1)


def stepped(agent: Demonstrator) -> Callable[[np.ndarray], np.ndarray]:
    """An agent of LunarLanderContinuous, rounded to the levels of `SteppedLander`."""

    def act(observation: np.ndarray) -> np.ndarray:
        action = agent.preferences([observation], [{}])[0].clip(-1, 1)
        return np.round((action + 1) / 2 * (LEVELS - 1)).astype(int)

    return act
