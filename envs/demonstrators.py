"""What a demonstrator is, and how noise is added to one."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from latent_actions.errors import InputError
from latent_actions.spaces import action_spec

DEFAULT_EPSILON = 0.3
Infos = Sequence[Mapping[str, Any]]
EPISODE_START = "episode_start"
"""In an info, whether its observation is an episode's first. Without it, a model's `state` is not carried over."""


@dataclass(frozen=True)
class Demonstrator:
    """A policy given by its preferences.

    Attributes:
        preferences: From N observations and their N infos to (N, actions) scores. The highest is the action
            taken without noise, and an action scored -inf is never taken, even with noise.
        observation_space, action_space: What it was made for, where that is known.
        twin: For a Procgen script, the rendering options of the twin game whose frames it finds in the infos.
    """

    preferences: Callable[[Sequence[Any], Infos], np.ndarray]
    observation_space: spaces.Space | None = None
    action_space: spaces.Space | None = None
    twin: Mapping[str, Any] | None = field(default=None, hash=False)


def require_fitting_spaces(policy: Any, observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse a policy that says that it was made for another environment. Images may be transposed."""
    observed, acted = getattr(policy, "observation_space", None), getattr(policy, "action_space", None)
    if observed is None or acted is None:
        return
    if sorted(observed.shape or ()) != sorted(observation_space.shape or ()) or acted != action_space:
        raise InputError(
            f"The policy is for observations {described(observed)} and actions {acted}, and the environment has "
            f"{described(observation_space)} and {action_space}; use the environment that it was trained in, with "
            "the same settings (--env-kwargs) and wrappers (in a module:factory)."
        )


def described(space: spaces.Space) -> str:
    """An observation space in few enough words for an error."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {described(part)}" for key, part in space.items()) + "}"
    if isinstance(space, spaces.Box):
        return str(space.shape)
    return str(space) if type(space).__module__.startswith("gymnasium.") else type(space).__name__


@dataclass(frozen=True)
class Noise:
    """Either a uniformly random action with probability `epsilon`, or a softmax of the preferences."""

    epsilon: float = 0.0
    temperature: float = 0.0

    @classmethod
    def of(cls, epsilon: float | None, temperature: float | None) -> "Noise":
        if epsilon is not None and temperature is not None:
            raise InputError("Both epsilon and temperature were given; choose one kind of noise.")
        if temperature is not None:
            if not 0 <= temperature < np.inf:
                raise InputError(f"temperature is {temperature}; give a finite value of 0 or more.")
            return cls(temperature=temperature)
        if epsilon is not None and not 0 <= epsilon <= 1:
            raise InputError(f"epsilon is {epsilon}; give a probability from 0 to 1.")
        return cls(epsilon=DEFAULT_EPSILON if epsilon is None else epsilon)

    def choose(self, preferences: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """(N, actions) → the N zero-based actions, and which of them were down to the noise."""
        best, gumbel = preferences.argmax(1), rng.gumbel(size=preferences.shape)
        if self.temperature:
            actions = (preferences / self.temperature + gumbel).argmax(1)
            return actions, actions != best
        explored = rng.random(len(best)) < self.epsilon
        return np.where(explored, np.where(preferences > -np.inf, gumbel, -np.inf).argmax(1), best), explored


def as_demonstrator(policy: Any, action_space: spaces.Space) -> Demonstrator:
    """Accept a `Demonstrator`, a model with `predict`, or a function of one observation.

    The function returns an action or one score for each action. An action counts as a score of 1 against 0.
    """
    if isinstance(policy, Demonstrator):
        return policy
    if not hasattr(policy, "predict") and not callable(policy):
        raise InputError(
            f"{policy!r} is not a policy; give a function of the observation or a model with `predict` "
            "(latent_actions.agents.load_demonstrator opens a checkpoint)."
        )
    spec = action_spec(action_space)
    actions = spec.to_env(np.arange(spec.size)).reshape(spec.size, -1)
    ask = (
        _predictor(policy.predict) if hasattr(policy, "predict") else lambda observations, _: map(policy, observations)
    )

    def scores(answer: np.ndarray) -> np.ndarray:
        if answer.dtype.kind in "biuf":
            if answer.size == actions.shape[1] and (chosen := (actions == answer.ravel()).all(1)).any():
                return chosen.astype(float)
            if answer.shape == (spec.size,) and not np.isnan(answer).any():
                return answer.astype(float)
        raise InputError(f"The policy returned {answer}; return an action in {action_space}, or {spec.size} scores.")

    return Demonstrator(lambda observations, infos: np.stack([scores(np.asarray(a)) for a in ask(observations, infos)]))


def _predictor(predict: Callable[..., Any]) -> Callable[[Sequence[Any], Infos], Iterator[Any]]:
    """The greedy actions of Stable-Baselines3's `predict`, with one `state` for each copy of the environment."""
    parameters = inspect.signature(predict).parameters
    stateful = {"state", "episode_start"} <= parameters.keys() or any(
        p.kind is p.VAR_KEYWORD for p in parameters.values()
    )
    states: dict[int, Any] = {}

    def ask(observations: Sequence[Any], infos: Infos) -> Iterator[Any]:
        for copy, observation in enumerate(observations):
            if stateful and infos and EPISODE_START in infos[copy]:
                start = np.array([infos[copy][EPISODE_START]])
                action, states[copy] = predict(
                    observation, state=states.get(copy), episode_start=start, deterministic=True
                )
                yield action
            else:
                yield predict(observation, deterministic=True)[0]

    return ask
