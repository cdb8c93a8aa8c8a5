"""Covariate shift for any environment: its episodes start in other states, and its sensor and dynamics stay."""

from typing import Any, Literal, get_args

import gymnasium as gym
import numpy as np

from latent_actions.envs.start_states import TOO_SHORT, StartStates, can_restore, restore
from latent_actions.errors import InputError, require_at_least
from latent_actions.spaces import action_spec

Shift = Literal["auto", "starts", "actions"]
ENVIRONMENTS = 128
LEGS, LEG_STEPS, BIAS = 3, 4, 0.7
"""A lead-in has this many legs of this many steps. In each, one action is taken with this probability."""
ATTEMPTS = 100


class CovariateShift(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Begins each episode in the next of 128 environments, which `info["environment"]` names.

    They are called 0 to 127, or "actions 0" to "actions 127". Each is the same under any seed, and under any wrapper
    that changes only observations.

    Args:
        shift: "starts" puts the simulator in one of the states that random play reaches, and each environment prefers
            some of them. It takes a MuJoCo task or one with a `state` array, as in classic control. "actions" reads no
            state: a reset plays a few actions with the environment's own bias. "auto" is "starts" where possible.
        environments: The numbers of those to go through. By default, all.
        episode_steps: Truncate episodes here, since the environments grow alike as they go on. None does not.
    """

    # Specs record this path, so it must not follow the file.
    __module__ = "latent_actions.envs"

    def __init__(
        self, env: gym.Env, shift: Shift = "auto", environments: Any = None, episode_steps: int | None = 1
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, shift=shift, environments=environments, episode_steps=episode_steps
        )
        gym.Wrapper.__init__(self, env)
        if shift not in get_args(Shift):
            raise InputError(f"shift is {shift!r}; use one of {get_args(Shift)}.")
        require_at_least(1, episode_steps=episode_steps)
        self.environments = list(environments or range(ENVIRONMENTS))
        if unknown := [number for number in self.environments if number not in range(ENVIRONMENTS)]:
            raise InputError(f"There is no shifted environment {unknown[0]!r}; give 0 to {ENVIRONMENTS - 1}.")
        self._starts = StartStates(env.unwrapped, ENVIRONMENTS) if shift != "actions" and can_restore(env) else None
        if shift == "starts" and self._starts is None:
            raise InputError(
                f"The state of {type(env.unwrapped).__name__} cannot be set: that takes MuJoCo's `set_state`, or a "
                "`state` array that decides the next step; use the shift 'actions'."
            )
        self.labels: list[int | str] = [n if self._starts else f"actions {n}" for n in self.environments]
        self._spec, self._episode_steps = action_spec(env.action_space), episode_steps
        self._biases = self._spec.random(np.random.default_rng(0), ENVIRONMENTS * LEGS)
        self._rng, self._episodes, self._steps = np.random.default_rng(), 0, 0

    @property
    def directions(self) -> int | None:
        """Along how many the start states are shifted. What biased actions shift is not known beforehand."""
        return self._starts.directions if self._starts else None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng, self._episodes = np.random.default_rng([seed, 1]), 0
        place = self._episodes % len(self.environments)
        environment = self.environments[place]
        self._episodes, self._steps = self._episodes + 1, 0
        for attempt in range(ATTEMPTS):
            self.env.reset(seed=None if attempt else seed, options=options)
            if self._starts:
                restore(self.unwrapped, self._starts.draw(environment, self._rng))
            # Even a start state is followed by a step, as only that takes an observation through every wrapper.
            for action in self._lead_in(environment, halvings=attempt // 4):
                observation, _, terminated, truncated, info = self.env.step(action)
                if terminated or truncated:
                    break
            else:
                return observation, info | {"environment": self.labels[place]}
        raise InputError(TOO_SHORT)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        return observation, reward, terminated, truncated or self._steps == self._episode_steps, info

    def _lead_in(self, environment: int, halvings: int) -> np.ndarray:
        """The actions before the first observation. A bias that keeps ending the episode gets a shorter lead-in."""
        if self._starts:
            return self._spec.to_env(self._spec.random(self._rng, 1))
        actions = self._biases[environment * LEGS :][:LEGS].repeat(LEG_STEPS, 0)
        at_random = self._rng.random(len(actions)) > BIAS
        actions[at_random] = self._spec.random(self._rng, len(actions))[at_random]
        return self._spec.to_env(actions[: max(1, len(actions) >> halvings)])
