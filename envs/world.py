"""A simulator is written once, over arrays, and served both as a Gymnasium `Env` and as a `VectorEnv`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from latent_actions.errors import InputError

METADATA = {"render_modes": ["rgb_array"], "render_fps": 10}


class World(ABC):
    """Any number of copies of a simulator. All of an episode's randomness is drawn when it is reset."""

    observation_space: gym.spaces.Box
    action_space: gym.spaces.Discrete | gym.spaces.Box

    @abstractmethod
    def __init__(self, copies: int, **settings: Any) -> None: ...

    @abstractmethod
    def reset(self, copy: int, rng: np.random.Generator) -> None:
        """Begin a new episode in one copy."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Advance every copy; return the rewards and whether each has terminated."""

    @abstractmethod
    def observe(self) -> np.ndarray:
        """(copies, *observation_space.shape), in new memory."""

    @abstractmethod
    def describe(self) -> dict[str, np.ndarray]:
        """The `info` entries, each with a leading axis of copies, in new memory."""

    @abstractmethod
    def draw(self) -> np.ndarray:
        """(copies, H, W, 3) uint8 pictures for people."""


def check_render_mode(render_mode: str | None) -> str | None:
    if render_mode not in (None, "rgb_array"):
        raise InputError(f"render_mode is {render_mode!r}; use 'rgb_array', with HumanRendering for a window.")
    return render_mode


def check_actions(actions: Any, copies: int, space: gym.spaces.Discrete | gym.spaces.Box) -> np.ndarray:
    array = np.asarray(actions).reshape(-1)
    if isinstance(space, gym.spaces.Box):
        if len(array) != copies * space.low.size or array.dtype.kind not in "iuf" or np.isnan(array).any():
            raise InputError(f"{actions!r} is not a valid action; give {copies} row(s) of {space.low.size} numbers.")
        return array.reshape(copies, -1).clip(space.low, space.high)
    if len(array) != copies or array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= space.n:
        raise InputError(f"{actions!r} is not a valid action; give {copies} integer(s) from 0 to {space.n - 1}.")
    return array


def with_masks(infos: dict[str, Any], present: np.ndarray) -> dict[str, Any]:
    """A vector environment's infos, in which `_key` says which copies have `key`."""
    return infos | {f"_{key}": present.copy() for key in infos}


class WorldEnv(gym.Env):
    """One copy of `world_class`."""

    metadata = METADATA
    world_class: ClassVar[type[World]]

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.world = self.world_class(1, **settings)
        self.observation_space, self.action_space = self.world.observation_space, self.world.action_space
        self.render_mode = check_render_mode(render_mode)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.world.reset(0, self.np_random)
        return self.world.observe()[0], self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        rewards, terminated = self.world.step(check_actions(action, 1, self.world.action_space))
        return self.world.observe()[0], float(rewards[0]), bool(terminated[0]), False, self._info()

    def render(self) -> Any:
        return self.world.draw()[0] if self.render_mode else None

    def _info(self) -> dict[str, Any]:
        return {key: values[0] for key, values in self.world.describe().items()}


class WorldVectorEnv(VectorEnv):
    """Many copies of `world_class`, step for step the same as a `SyncVectorEnv` of single ones."""

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    world_class: ClassVar[type[World]]

    def __init__(
        self, num_envs: int = 1, max_episode_steps: int | None = None, render_mode: str | None = None, **settings: Any
    ) -> None:
        self.world = self.world_class(num_envs, **settings)
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self.render_mode = check_render_mode(render_mode)
        self.single_observation_space = self.world.observation_space
        self.single_action_space = self.world.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._rngs = [np_random()[0] for _ in range(num_envs)]
        self._steps = np.zeros(num_envs, int)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        if seed is not None:
            seeds = seed + np.arange(self.num_envs) if np.ndim(seed) == 0 else np.asarray(seed)
            for copy in np.flatnonzero(chosen):
                self._rngs[copy] = np_random(int(seeds[copy]))[0]
        self._restart(chosen)
        self._ended &= ~chosen
        return self.world.observe(), self._infos()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        rewards, terminated = self.world.step(check_actions(actions, self.num_envs, self.world.action_space))
        self._steps += 1
        self._restart(self._ended)
        rewards[self._ended], terminated[self._ended] = 0, False
        truncated = self._steps >= (self.max_episode_steps or np.inf)
        self._ended = terminated | truncated
        return self.world.observe(), rewards, terminated, truncated, self._infos()

    def render(self) -> Any:
        return tuple(self.world.draw()) if self.render_mode else None

    def _restart(self, chosen: np.ndarray) -> None:
        for copy in np.flatnonzero(chosen).tolist():
            self.world.reset(copy, self._rngs[copy])
        self._steps[chosen] = 0

    def _infos(self) -> dict[str, Any]:
        return with_masks(self.world.describe(), np.ones(self.num_envs, bool))


def environment_shift(environment: int, size: int) -> np.ndarray:
    """(size,) the direction in which `environment` moves the hidden states.

    Zero for environment 0, the unit axes for 1 to `size` (so that 0 to `size` span the space), and fixed
    pseudo-random unit vectors beyond.
    """
    if not isinstance(environment, int | np.integer) or environment < 0:
        raise InputError(f"environment is {environment!r}; give an integer of 0 or more.")
    if environment <= size:
        return np.eye(size + 1)[environment, 1:]
    direction = np.random.default_rng(environment).normal(size=size)
    return direction / np.linalg.norm(direction)
