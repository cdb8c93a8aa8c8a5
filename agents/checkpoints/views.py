"""What a policy sees of one copy of an environment, behind the wrappers that it was trained with.

They are applied here and not to the environment, so recordings and returns stay the environment's own.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import concatenate, create_empty_array
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from latent_actions.agents.checkpoints.known import wrapper_class
from latent_actions.envs.demonstrators import same_shapes
from latent_actions.errors import InputError

Wrappers = Sequence[tuple[str, Mapping[str, Any]]]


class Echo(gym.Env):
    """Answers with the `observation` that it was last given, and notes the actions that reach it."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, spec: EnvSpec | None) -> None:
        self.observation_space, self.action_space, self.spec = deepcopy((observation_space, action_space, spec))
        self.observation: Any = None
        self.actions: list[Any] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.actions = []
        return deepcopy(self.observation), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.actions.append(action)
        return deepcopy(self.observation), 0.0, False, False, {}


class View:
    """Wrappers, then `statistics` and a stack of `frames`, unless `echo` already observes what is `wanted`."""

    def __init__(
        self, echo: Echo, wanted: spaces.Space, wrappers: Wrappers, statistics: VecNormalize | None, frames: int
    ) -> None:
        self.echo, self.statistics = echo, statistics
        self.wrapped = _wrapped(echo, wrappers)
        self.frame_space = self.space = self.wrapped.observation_space
        self.stack: StackedObservations | None = None
        if frames > 1 and not same_shapes(self.space, wanted) and isinstance(self.space, spaces.Box | spaces.Dict):
            if statistics and same_shapes(statistics.observation_space, self.space):
                self.frame_space = _floats(statistics.observation_space)
            self.stack = StackedObservations(1, frames, self.frame_space)  # type: ignore[arg-type]
            self.space = self.stack.stacked_observation_space

    def see(self, observation: Any, start: bool, last_action: Any) -> Any:
        if self.wrapped is not self.echo:
            self.echo.observation = observation
            observation = (self.wrapped.reset() if start else self.wrapped.step(last_action))[0]
        # The Zoo normalises each frame, and other scripts the whole stack.
        statistics = self.statistics
        if statistics and same_shapes(statistics.observation_space, self.frame_space):
            observation, statistics = statistics.normalize_obs(observation), None
        if self.stack:
            batch = batched(self.frame_space, [observation])
            stacked = self.stack.reset(batch) if start else self.stack.update(batch, np.zeros(1, bool), [{}])[0]
            observation = {k: v[0] for k, v in stacked.items()} if isinstance(stacked, dict) else stacked[0]
        return statistics.normalize_obs(observation) if statistics else observation


def batched(space: spaces.Space, observations: Sequence[Any]) -> Any:
    empty: Any = create_empty_array(space, len(observations))
    return concatenate(space, observations, empty)


def _floats(space: spaces.Space) -> spaces.Space:
    """A space that can hold the normalised observations of this one."""
    if isinstance(space, spaces.Box) and space.dtype.kind != "f":
        return spaces.Box(-np.inf, np.inf, space.shape)
    return space


def _wrapped(echo: Echo, wrappers: Wrappers) -> gym.Env:
    """A trial step shows whether each wrapper changes only the observations."""
    env: gym.Env = echo
    if wrappers:
        echo.observation_space.seed(0)
        echo.action_space.seed(0)
        echo.observation, action = echo.observation_space.sample(), echo.action_space.sample()
    for name, settings in wrappers:
        refusal = (
            f"The checkpoint was trained behind {name}, which cannot be added here ({{}}); give the environment as a "
            "module:factory that applies it."
        )
        wrapper = wrapper_class(name, "The checkpoint")
        try:
            env = wrapper(env, **settings)
            env.reset()
            env.step(action)
        except Exception as error:
            raise InputError(refusal.format(f"{type(error).__name__}: {error}")) from error
        if len(echo.actions) != 1 or not np.array_equal(echo.actions[0], action):
            raise InputError(refusal.format("it changes the actions or the steps"))
    return env
