"""A game as a Gymnasium `Env` and as a `VectorEnv`."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from latent_actions.envs.procgen.backends import backend_name
from latent_actions.envs.procgen.batch import Batch
from latent_actions.envs.procgen.options import Options, require_whole
from latent_actions.envs.recorder import FRAME_LOST
from latent_actions.envs.world import check_actions, check_render_mode
from latent_actions.errors import InputError

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 15}


def spaces_of_a_game() -> tuple[gym.spaces.Box, gym.spaces.Discrete]:
    return gym.spaces.Box(0, 255, (64, 64, 3), np.uint8), gym.spaces.Discrete(15)


class ProcgenEnv(gym.Env):
    """One copy. From the same seed it plays the levels of a `ProcgenVectorEnv`'s first."""

    metadata = METADATA
    action_space: gym.spaces.Discrete
    _twin: Mapping[str, Any] | None = None

    def __init__(self, game: str, render_mode: str | None = None, **settings: Any) -> None:
        self.options, self.render_mode = Options.of(game, settings), check_render_mode(render_mode)
        self.observation_space, self.action_space = spaces_of_a_game()
        self._batch, self.backend = Batch(self.options, 1), backend_name()
        self._frame: np.ndarray | None = None
        self._running = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.reset(self.np_random, seed is not None, self._twin)
        self._frame, self._running = self._batch.frames[0], True
        return self._batch.frames[0].copy(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gym.error.ResetNeeded("No episode is running; call reset.")
        outcome = self._batch.step(check_actions(action, 1, self.action_space))
        frame, info = self._batch.frames[0], self._info()
        if len(outcome.last_frames):
            frame, self._running = outcome.last_frames[0], False
            info |= {"level": int(outcome.levels[0]), FRAME_LOST: outcome.frame_lost}
        self._frame = frame
        return frame.copy(), float(outcome.rewards[0]), bool(outcome.terminated[0]), bool(outcome.truncated[0]), info

    def render(self) -> Any:
        return self._frame.copy() if self.render_mode and self._frame is not None else None

    def close(self) -> None:
        self._batch.close()
        self._running = False

    def _info(self) -> dict[str, Any]:
        info = {key: values[0] for key, values in self._batch.describe().items()}
        return info | {"level": int(info["level"])}


class ProcgenVectorEnv(VectorEnv):
    """Many copies, which reset in the step that ends them: OpenAI's package cannot make one copy wait."""

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    single_action_space: gym.spaces.Discrete
    _twin: Mapping[str, Any] | None = None

    def __init__(
        self,
        game: str,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        require_whole(1, num_envs=num_envs)
        if max_episode_steps is not None:
            require_whole(2, max_episode_steps=max_episode_steps)  # One step may leave no transition.
        self.options, self.render_mode = Options.of(game, settings), check_render_mode(render_mode)
        self.num_envs = int(num_envs)
        self.single_observation_space, self.single_action_space = spaces_of_a_game()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._batch, self.backend = Batch(self.options, self.num_envs, max_episode_steps), backend_name()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if np.ndim(seed) or not np.all((options or {}).get("reset_mask", True)):  # type: ignore[arg-type]
            raise InputError("Procgen's copies are seeded and reset together; give one seed, and no reset_mask.")
        super().reset(seed=seed)
        self._batch.reset(self.np_random, seed is not None, self._twin)
        return self._batch.frames, _masked(self._batch.describe(), np.ones(self.num_envs, bool))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        outcome = self._batch.step(check_actions(actions, self.num_envs, self.single_action_space))
        infos = _masked(self._batch.describe(), np.ones(self.num_envs, bool))
        if len(outcome.last_frames):
            ended, last_frames = outcome.terminated | outcome.truncated, np.full(self.num_envs, None)
            for copy, frame in zip(np.flatnonzero(ended), outcome.last_frames, strict=True):
                last_frames[copy] = frame
            last_infos = {"level": outcome.levels.astype(np.int64), FRAME_LOST: ended & outcome.frame_lost}
            infos |= _masked({"final_obs": last_frames, "final_info": _masked(last_infos, ended)}, ended)
        return self._batch.frames, outcome.rewards, outcome.terminated, outcome.truncated, infos

    def render(self) -> Any:
        return tuple(self._batch.frames.copy()) if self.render_mode and hasattr(self._batch, "frames") else None

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_batch"):  # Some versions of Gymnasium also close one whose settings were refused.
            self._batch.close()


def _masked(infos: dict[str, Any], present: np.ndarray) -> dict[str, Any]:
    return infos | {f"_{key}": present.copy() for key in infos}
