"""ViZDoom's health gathering, at 60×80, with four tics to a step."""

import os
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from latent_actions.envs.demonstrators import Demonstrator, Infos
from latent_actions.envs.recorder import FRAME_LOST

WIDTH = 160
FORWARD, RIGHT, LEFT = 1, 2, 3


class HealthGathering(gym.Wrapper):
    """Stay, forward, turn right, turn left. The `hidden_state` is for the demonstrator alone."""

    def __init__(self, **settings: Any) -> None:
        import vizdoom

        name = "vizdoom.gymnasium_wrapper:VizdoomHealthGathering-v1"
        super().__init__(gym.make(name, frame_skip=4, disable_env_checker=True, **settings))
        self.doom: Any = self.unwrapped
        self.doom.game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
        self.doom.game.set_labels_buffer_enabled(True)
        self.doom.game.set_doom_config_path(os.devnull)
        self.observation_space = gym.spaces.Box(0, 255, (60, 80, 3), np.uint8)

    def reset(self, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
        self.env.reset(**options)
        return self._seen()

    def step(self, action: int) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        _, reward, ended, truncated, _ = self.env.step(action)
        frame, info = self._seen()
        return frame, reward, ended and not truncated, truncated, info

    def _seen(self) -> tuple[np.ndarray, dict[str, Any]]:
        """The frame, and how far right of its middle the best medikit is. The game draws no frame at its end."""
        if (state := self.doom.state) is None:
            return np.zeros((60, 80, 3), np.uint8), {FRAME_LOST: True}
        kits = [(k.x + k.width / 2 - WIDTH / 2, k.y + k.height) for k in state.labels if k.object_name == "Medikit"]
        bearing, _ = max(kits, key=lambda kit: kit[1] - abs(kit[0]) / 10, default=(WIDTH, 0))
        return np.array(Image.fromarray(state.screen_buffer).reduce(2)), {"hidden_state": np.array([bearing])}


def gatherer() -> Demonstrator:
    """Walks to a medikit that is near and ahead, and turns right when it sees none."""

    def preferences(observations: Sequence[Any], infos: Infos) -> np.ndarray:
        bearings = np.array([info.get("hidden_state", [0])[0] for info in infos])
        return np.eye(4)[np.select([bearings > 16, bearings < -16], [RIGHT, LEFT], FORWARD)]

    return Demonstrator(preferences)
