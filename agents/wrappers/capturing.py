"""Doing to an environment what was done to the recordings: rendering, keys, crop, resize and action repeat."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from latent_actions.agents.wrappers.layouts import (
    gives_recorded,
    is_flattened,
    mismatch,
    needs_levels,
    stored_space,
    takes_source,
    unstacker,
)
from latent_actions.data import Preprocessing
from latent_actions.data.capture import Capture, same_proportions
from latent_actions.data.episode import as_observations, is_image, is_stack
from latent_actions.envs.factory import make_env
from latent_actions.errors import InputError

MARK = "captured_as_recorded"


class Captured(gym.Wrapper):
    """Steps `action_repeat` times, sums the rewards, and observes what the recordings would have held."""

    captured_as_recorded = True

    def __init__(self, env: gym.Env, preprocessing: Preprocessing) -> None:
        super().__init__(env)
        self._preprocessing, self._capture = preprocessing, preprocessing.capture
        self._renders = needs_rendering(preprocessing, env.observation_space, env.metadata)
        self._converts = self._renders or not _is_final(preprocessing, env.observation_space)
        if self._renders and env.render_mode != "rgb_array":
            raise InputError(
                "The recordings are pictures of the environment, so the agent acts on rendered frames; "
                "make the environment with render_mode='rgb_array'."
            )
        if self._converts and not self._renders:
            require_source(preprocessing, env.observation_space)
        if self._converts:
            self.observation_space = stored_space(preprocessing)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._capture.action_repeat):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return self._observe(observation), total, terminated, truncated, info

    def _observe(self, observation: Any) -> Any:
        if not self._converts:
            return observation
        return self._preprocessing.from_source(self._frame() if self._renders else observation, single=True)

    def _frame(self) -> np.ndarray:
        try:
            frame = np.asarray(self.env.render())
        except gym.error.DependencyNotInstalled as error:
            raise InputError(f"The environment cannot draw the frames that the agent acts on: {error}") from error
        recorded = self._capture.source_shape
        if recorded and not self._capture.crop and not same_proportions(frame.shape, recorded):
            warnings.warn(
                f"The environment draws frames of {frame.shape[0]}×{frame.shape[1]} and the recordings' were "
                f"{recorded[0]}×{recorded[1]}; if they show more than the environment does, give `crop`.",
                stacklevel=1,
            )
        return frame


def captured(preprocessing: Preprocessing, env: gym.Env) -> gym.Env:
    """`env` as the recordings saw it. One that needs nothing, or has been through this before, is returned as it is."""
    if env.has_wrapper_attr(MARK) or not needs_capturing(preprocessing, env.observation_space, env.metadata):
        return env
    return Captured(env, preprocessing)


def needs_capturing(preprocessing: Preprocessing, space: spaces.Space, metadata: Mapping[str, Any]) -> bool:
    """Whether the recordings hold anything other than such an environment's own steps and observations."""
    if replace(preprocessing.capture, parts=(), symbols=None) == Capture():
        return is_flattened(space, preprocessing)
    return not _is_final(preprocessing, space) or needs_wrapper(preprocessing, space, metadata)


def make_env_for(preprocessing: Preprocessing | None, name: str, settings: Mapping[str, Any] | None = None) -> gym.Env:
    """`make_env`, with rendering turned on if the recordings call for it."""
    env = make_env(name, settings)
    if preprocessing and not env.render_mode and needs_rendering(preprocessing, env.observation_space, env.metadata):
        env.close()
        return make_env(name, {**(settings or {}), "render_mode": "rgb_array"})
    return env


def needs_wrapper(preprocessing: Preprocessing, space: spaces.Space, metadata: Mapping[str, Any]) -> bool:
    """Whether there is a step that a policy cannot take by itself."""
    return preprocessing.capture.action_repeat > 1 or needs_rendering(preprocessing, space, metadata)


def needs_rendering(preprocessing: Preprocessing, space: spaces.Space, metadata: Mapping[str, Any]) -> bool:
    """Pictures are of what an environment renders, unless it observes images of their very size or cannot render."""
    capture = preprocessing.capture
    if capture.source != "frames" or capture.source_shape is None:
        return False
    if any(unstacker(space, capture.source_shape, frames) for frames in (1, preprocessing.history)):
        return False
    images = isinstance(space, spaces.Box) and is_image(as_observations(np.zeros((1, *space.shape))).shape[1:])
    return "rgb_array" in metadata.get("render_modes", ()) or not (images or _is_final(preprocessing, space))


def _is_final(preprocessing: Preprocessing, space: spaces.Space) -> bool:
    capture = preprocessing.capture
    if (capture.keys and isinstance(space, spaces.Dict)) or needs_levels(space, preprocessing):
        return False
    # The policy's frames lie a whole transition apart, and may be more than the environment stacks.
    if capture.stack and is_stack(shape := space.shape or ()):
        return capture.action_repeat == 1 and shape[0] >= preprocessing.history and _holds(preprocessing, space)
    return _holds(preprocessing, space)


def _holds(preprocessing: Preprocessing, space: spaces.Space) -> bool:
    return any(unstacker(space, preprocessing.observation_shape, frames) for frames in (1, preprocessing.history))


def require_source(preprocessing: Preprocessing, space: spaces.Space) -> None:
    capture = preprocessing.capture
    if capture.keys and isinstance(space, spaces.Dict):
        try:
            fits = gives_recorded(space, preprocessing)
        except (KeyError, TypeError):
            raise InputError(
                f"The recordings were made of the keys {', '.join(capture.keys)} and the environment observes "
                f"{', '.join(space.keys())}; choose `keys` that it has."
            ) from None
        if fits:
            return
    elif capture.source == "frames" or takes_source(space, preprocessing, 1) or _holds(preprocessing, space):
        return
    raise mismatch(space, preprocessing)
