"""What a demonstrator is, and how noise is added to one."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from latent_actions.errors import InputError
from latent_actions.spaces import ActionSpec, action_spec

DEFAULT_EPSILON, DEFAULT_NOISE = 0.3, 0.1
Infos = Sequence[Mapping[str, Any]]
EPISODE_START = "episode_start"
"""In an info, whether its observation is an episode's first. Without it, a model's `state` is not carried over."""


@dataclass(frozen=True)
class Demonstrator:
    """A policy given by its preferences.

    Attributes:
        preferences: From N observations and their N infos to (N, actions) scores. The highest is the action
            taken without noise, and an action scored -inf is never taken, even with noise. Where
            the actions are not categorical there are no scores, and it gives the (N, D) actions in their stored form.
        observation_space, action_space: What it was made for, where that is known.
        twin: For a Procgen script, the rendering options of the twin game whose frames it finds in the infos.
    """

    preferences: Callable[[Sequence[Any], Infos], np.ndarray]
    observation_space: spaces.Space | None = None
    action_space: spaces.Space | None = None
    twin: Mapping[str, Any] | None = field(default=None, hash=False)


def require_fitting_spaces(policy: Any, observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse a policy that says that it was made for another environment."""
    observed, acted = getattr(policy, "observation_space", None), getattr(policy, "action_space", None)
    if observed is None or acted is None:
        return
    if not same_shapes(observed, observation_space) or acted != action_space:
        raise InputError(
            f"The policy is for observations {described(observed)} and actions {acted}, and the environment has "
            f"{described(observation_space)} and {action_space}; use the environment that it was trained in, with "
            "the same settings (--env-kwargs) and wrappers (in a module:factory)."
        )


def same_shapes(one: spaces.Space, other: spaces.Space) -> bool:
    """Images may be transposed."""
    if isinstance(one, spaces.Dict) and isinstance(other, spaces.Dict):
        return one.keys() == other.keys() and all(same_shapes(part, other[key]) for key, part in one.items())
    return sorted(one.shape or ()) == sorted(other.shape or ())


def described(space: spaces.Space) -> str:
    """An observation space in few enough words for an error."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {described(part)}" for key, part in space.items()) + "}"
    if isinstance(space, spaces.Box):
        return str(space.shape)
    return str(space) if type(space).__module__.startswith("gymnasium.") else type(space).__name__


@dataclass(frozen=True)
class Noise:
    """A uniformly random action with probability `epsilon`, a softmax of the preferences, or Gaussian `noise`."""

    epsilon: float = 0.0
    temperature: float = 0.0
    noise: float | None = None

    @classmethod
    def of(
        cls,
        epsilon: float | None,
        temperature: float | None,
        noise: float | None = None,
        spec: ActionSpec | None = None,
    ) -> "Noise":
        """Given none, the usual one for `spec`, which `collect` lowers if the demonstrator does not bear it."""
        kinds = {"epsilon": epsilon, "temperature": temperature, "noise": noise}
        given = {name: value for name, value in kinds.items() if value is not None}
        if len(given) > 1:
            raise InputError(f"Both {' and '.join(list(given)[:2])} were given; choose one kind of noise.")
        if epsilon is not None and not 0 <= epsilon <= 1:
            raise InputError(f"epsilon is {epsilon}; give a probability from 0 to 1.")
        for name, value in given.items():
            if not 0 <= value < np.inf:
                raise InputError(f"{name} is {value}; give a finite value of 0 or more.")
        if spec and ((temperature and not spec.categorical) or (noise and not spec.continuous)):
            cure = "noise or epsilon" if spec.continuous else "epsilon"
            raise InputError(f"The actions {spec.space} take no {next(iter(given))}; give {cure}.")
        default = {"noise": DEFAULT_NOISE} if spec and spec.continuous else {"epsilon": DEFAULT_EPSILON}
        return cls(**given or default)

    def as_argument(self) -> dict[str, float]:
        """As `collect` takes it, such as {"epsilon": 0.3}."""
        if self.noise is not None:
            return {"noise": self.noise}
        return {"temperature": self.temperature} if self.temperature else {"epsilon": self.epsilon}

    def choose(
        self, preferences: np.ndarray, rng: np.random.Generator, spec: ActionSpec | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The N actions in their stored form, and which of them were down to the noise alone."""
        if spec and not spec.categorical:
            explored = rng.random(len(preferences)) < self.epsilon
            actions = spec.perturbed(preferences, self.noise, rng) if self.noise else preferences
            return np.where(explored[:, None], spec.random(rng, len(actions)), actions), explored
        best, gumbel = preferences.argmax(1), rng.gumbel(size=preferences.shape)
        if self.temperature:
            actions = (preferences / self.temperature + gumbel).argmax(1)
            return actions, actions != best
        explored = rng.random(len(best)) < self.epsilon
        return np.where(explored, np.where(preferences > -np.inf, gumbel, -np.inf).argmax(1), best), explored


def preferred(preferences: np.ndarray, spec: ActionSpec) -> np.ndarray:
    """The actions, in their stored form, that a demonstrator takes without noise."""
    return preferences.argmax(1) if spec.categorical else preferences


def as_demonstrator(policy: Any, action_space: spaces.Space) -> Demonstrator:
    """Accept a `Demonstrator`, a model with `predict`, or a function of one observation.

    The function returns an action or, if they are categorical, a score for each. An action counts as a score of 1
    against 0.
    """
    if isinstance(policy, Demonstrator):
        return policy
    if not hasattr(policy, "predict") and not callable(policy):
        raise InputError(
            f"{policy!r} is not a policy; give a function of the observation or a model with `predict` "
            "(latent_actions.agents.load_demonstrator opens a checkpoint)."
        )
    spec = action_spec(action_space)
    ask = _predictor(policy) if hasattr(policy, "predict") else lambda observations, _: map(policy, observations)
    read = partial(_scores if spec.categorical else _action, spec)
    return Demonstrator(lambda observations, infos: np.stack([read(np.asarray(a)) for a in ask(observations, infos)]))


def _scores(spec: ActionSpec, answer: np.ndarray) -> np.ndarray:
    actions = spec.to_env(np.arange(spec.size)).reshape(spec.size, -1)
    if answer.dtype.kind in "biuf":
        if answer.size == actions.shape[1] and (chosen := (actions == answer.ravel()).all(1)).any():
            return chosen.astype(float)
        if answer.shape == (spec.size,) and not np.isnan(answer).any():
            return answer.astype(float)
    raise InputError(f"The policy returned {answer}; return an action in {spec.space}, or {spec.size} scores.")


def _action(spec: ActionSpec, answer: np.ndarray) -> np.ndarray:
    """A continuous one is clipped to the bounds, as Stable-Baselines3 does."""
    if answer.dtype.kind in "biuf" and answer.size == spec.shape[0] and np.isfinite(answer).all():
        stored = spec.from_env(answer.reshape(spec.space.shape))
        action = spec.to_env(stored)
        if spec.continuous or ((action.ravel() == answer.ravel()).all() and action in spec.space):
            return spec.from_env(action)
    raise InputError(f"The policy returned {answer}; return an action in {spec.space}.")


def _predictor(model: Any) -> Callable[[Sequence[Any], Infos], Iterator[Any]]:
    """The greedy actions of Stable-Baselines3's `predict`, with one `state` for each copy of the environment.

    A model that holds a `VecNormalize` sees through its statistics.
    """
    parameters = inspect.signature(predict := model.predict).parameters
    if "action_masks" in parameters:
        raise InputError(
            "The model takes action masks, and would be recorded without them; pass "
            "latent_actions.agents.load_demonstrator(model), which gives it the environment's."
        )
    normaliser = getattr(model, "get_vec_normalize_env", lambda: None)()
    stateful = {"state", "episode_start"} <= parameters.keys() or any(
        p.kind is p.VAR_KEYWORD for p in parameters.values()
    )
    states: dict[int, Any] = {}

    def ask(observations: Sequence[Any], infos: Infos) -> Iterator[Any]:
        for copy, observation in enumerate(map(normaliser.normalize_obs, observations) if normaliser else observations):
            if stateful and infos and EPISODE_START in infos[copy]:
                start = np.array([infos[copy][EPISODE_START]])
                action, states[copy] = predict(
                    observation, state=states.get(copy), episode_start=start, deterministic=True
                )
                yield action
            else:
                yield predict(observation, deterministic=True)[0]

    return ask
