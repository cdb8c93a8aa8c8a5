"""A game as a Gymnasium `VectorEnv` and as an `Env`: its clocks, how it ends, and its plainly drawn twin."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from latent_actions.envs.batches import info_of
from latent_actions.envs.procgen.backends import Backend, backend_name, installed_backend
from latent_actions.envs.procgen.games import GAMES
from latent_actions.envs.procgen.options import Options, require_whole
from latent_actions.envs.recorder import FRAME_LOST
from latent_actions.envs.world import check_actions, check_render_mode, with_masks
from latent_actions.errors import InputError

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 15}
PLAIN: dict[str, Any] = {
    "use_backgrounds": False,
    "use_monochrome_assets": True,
    "center_agent": True,
    "paint_vel_info": False,
}


def spaces_of_a_game() -> tuple[gym.spaces.Box, gym.spaces.Discrete]:
    return gym.spaces.Box(0, 255, (64, 64, 3), np.uint8), gym.spaces.Discrete(15)


class ProcgenVectorEnv(VectorEnv):
    """Many copies, which reset in the step that ends them: OpenAI's package cannot make one copy wait.

    Attributes:
        twin: The rendering options of a twin game to step alongside from the next reset on, if one is wanted.
    """

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    single_action_space: gym.spaces.Discrete
    twin: Mapping[str, Any] | None = None
    # Set here because some versions of Gymnasium also close an environment whose settings were refused.
    _games: Backend | None = None
    _twins: Backend | None = None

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
        self.num_envs, self.backend = int(num_envs), backend_name()
        self.single_observation_space, self.single_action_space = spaces_of_a_game()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._cut_at, self._time_limit = max_episode_steps or np.inf, GAMES[game].time_limit_at(self.options.difficulty)
        self._steps, self._just_ended = np.zeros(self.num_envs, int), False
        self._running_twin = self.twin

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if np.ndim(seed) or not np.all((options or {}).get("reset_mask", True)):  # type: ignore[arg-type]
            raise InputError("Procgen's copies are seeded and reset together; give one seed, and no reset_mask.")
        super().reset(seed=seed)
        return self.begin_levels(self.np_random, reseed=seed is not None)

    def begin_levels(self, rng: np.random.Generator, *, reseed: bool) -> tuple[np.ndarray, dict[str, Any]]:
        """`reset`, with the caller's generator. Copies that have all just ended are at a new level already."""
        if self._games is None or reseed or self.twin != self._running_twin:
            self.close_extras()
            backend, seed = installed_backend(), int(rng.integers(2**31))
            self._games, self._running_twin = backend(self.options, self.num_envs, seed), self.twin
            if self.twin is not None:
                self._twins = backend(replace(self.options, **PLAIN | dict(self.twin)), self.num_envs, seed)
            self._just_ended = False
        if not self._just_ended:
            self._frames, self._levels = self._games.restart()
            if self._twins:
                self._plain = self._previous_plain = self._twins.restart()[0]
        self._steps[:], self._just_ended = 0, False
        return self._frames, self._infos()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions = check_actions(actions, self.num_envs, self.single_action_space)
        if self._games is None:
            raise gym.error.ResetNeeded("Call reset before step.")
        self._steps += 1
        cut = self._steps >= self._cut_at
        step = self._games.step(actions, cut)
        if self._twins:
            twin = self._twins.step(actions, cut)
            if not (np.array_equal(twin.ended, step.ended) and np.array_equal(twin.rewards, step.rewards)):
                raise RuntimeError(f"The twin that the demonstrator reads fell out of step with {self.options}.")
            self._previous_plain, self._plain = self._plain.copy(), twin.frames
            self._previous_plain[step.ended] = twin.frames[step.ended]
        truncated = step.ended & ~step.completed & (cut | (self._steps >= self._time_limit))
        final_infos = self._final_infos(step.ended, step.last_frames) if step.ended.any() else {}
        self._frames, self._levels, self._just_ended = step.frames, step.levels, bool(step.ended.all())
        self._steps[step.ended] = 0
        return self._frames, step.rewards, step.ended & ~truncated, truncated, self._infos() | final_infos

    def render(self) -> Any:
        return tuple(self._frames.copy()) if self.render_mode and hasattr(self, "_frames") else None

    def close_extras(self, **kwargs: Any) -> None:
        for games in (self._games, self._twins):
            if games:
                games.close()
        self._games = self._twins = None

    def _infos(self) -> dict[str, Any]:
        twins = {"twin": self._plain, "previous_twin": self._previous_plain} if self._twins else {}
        return with_masks({"level": self._levels.astype(np.int64), **twins}, np.ones(self.num_envs, bool))

    def _final_infos(self, ended: np.ndarray, drawn: np.ndarray | None) -> dict[str, Any]:
        """Where the last frames were never `drawn`, those before the step stand in for them."""
        frames = np.full(self.num_envs, None)
        for copy, frame in zip(np.flatnonzero(ended), self._frames[ended] if drawn is None else drawn, strict=True):
            frames[copy] = frame
        infos = {"level": self._levels.astype(np.int64), FRAME_LOST: ended & (drawn is None)}
        return with_masks({"final_obs": frames, "final_info": with_masks(infos, ended)}, ended)


class ProcgenEnv(gym.Env):
    """A `ProcgenVectorEnv` of one copy. From the same seed it plays the levels of a larger one's first."""

    metadata = METADATA
    twin: Mapping[str, Any] | None = None

    def __init__(self, game: str, render_mode: str | None = None, **settings: Any) -> None:
        self.options, self.render_mode = Options.of(game, settings), check_render_mode(render_mode)
        self.observation_space, self.action_space = spaces_of_a_game()
        self._vector, self.backend = ProcgenVectorEnv(game, **settings), backend_name()
        self._frame: np.ndarray | None = None
        self._running = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._vector.twin = self.twin
        (frame,), infos = self._vector.begin_levels(self.np_random, reseed=seed is not None)
        self._frame, self._running = frame, True
        return frame.copy(), info_of(infos, 0, 1) | {"level": int(infos["level"][0])}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gym.error.ResetNeeded("No episode is running; call reset.")
        (frame,), rewards, terminated, truncated, infos = self._vector.step(action)
        info = info_of(infos, 0, 1)
        if "final_obs" in info:
            frame, self._running = info.pop("final_obs"), False
            info |= {key: value.item() for key, value in info.pop("final_info").items()}
        self._frame, info["level"] = frame, int(info["level"])
        return frame.copy(), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        return self._frame.copy() if self.render_mode and self._frame is not None else None

    def close(self) -> None:
        self._vector.close_extras()  # Unlike `close`, it works again after another reset.
        self._running = False
