"""The DeepMind Control Suite's reacher-easy from pixels, and a script for it. It needs `dm_control` and OSMesa."""

import os
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from latent_actions.envs.demonstrators import Infos

SIDE, REPEAT, LINK = 64, 4, 0.12
PLAIN = {"shadow": False, "reflection": False}
"""Without a GPU, these take four fifths of the time to draw."""


class Reacher(gym.Env):
    """Each action lasts four steps, as is usual. The `hidden_state` is for the demonstrator alone."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 12}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        os.environ["MUJOCO_GL"] = "osmesa"
        from dm_control import suite

        self.game, self.render_mode = suite.load("reacher", "easy"), render_mode
        self.observation_space = gym.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.game.task.random.seed(self.np_random.integers(2**32))
        self.game.reset()
        return self.render(), self._info()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        steps = [self.game.step(action) for _ in range(REPEAT)]
        return self.render(), float(sum(step.reward for step in steps)), False, steps[-1].last(), self._info()

    def render(self) -> Any:
        return self.game.physics.render(SIDE, SIDE, 0, render_flag_overrides=PLAIN).copy()

    def close(self) -> None:
        self.game.physics.free()

    def _info(self) -> dict[str, Any]:
        physics = self.game.physics
        target = physics.named.data.geom_xpos["target", :2]
        return {"hidden_state": np.concatenate([physics.data.qpos, physics.data.qvel, target])}


def reach(observations: Sequence[Any], infos: Infos) -> np.ndarray:
    """Inverse kinematics, with the elbow on the side where it is, and a damped spring."""
    shoulder, elbow, *speeds, x, y = np.array([info["hidden_state"] for info in infos]).T
    bend = 2 * np.arccos(np.hypot(x, y) / (2 * LINK)) * np.where(elbow < 0, -1, 1)
    turn = np.angle(np.exp(1j * (np.arctan2(y, x) - bend / 2 - shoulder)))
    return (1.5 * np.column_stack([turn, bend - elbow]) - [0.12, 0] * np.column_stack(speeds)).clip(-1, 1)
