"""Recording a noisy demonstrator."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from latent_actions.data import Episode, Trajectories
from latent_actions.data.episode import Ending
from latent_actions.envs.demonstrators import (
    EPISODE_START,
    Demonstrator,
    Infos,
    Noise,
    as_demonstrator,
    require_fitting_spaces,
)
from latent_actions.envs.episode_log import EpisodeLog
from latent_actions.envs.factory import make_env, make_vector_env
from latent_actions.envs.noise_trial import MOST_EPISODES, bearable, trial_steps
from latent_actions.envs.observing import capture_for, store_for
from latent_actions.envs.procgen.games import game_of
from latent_actions.envs.procgen.twins import twinned
from latent_actions.envs.recorder import Store, as_vector, record
from latent_actions.envs.scripted import scripted_demonstrator
from latent_actions.envs.shifts import CovariateShift, Shift
from latent_actions.errors import InputError, require_at_least
from latent_actions.runtime.progress import progress_bar
from latent_actions.spaces import action_spec

# Each copy ends on an unfinished episode, so short recordings use few copies.
STEPS_PER_COPY, MOST_COPIES = 4000, 16
# Procgen's episodes are long, and more copies show more levels. A demonstrator needs time to get far into one.
PROCGEN_STEPS_PER_COPY, RANDOM_PROCGEN_STEPS_PER_COPY, MOST_PROCGEN_COPIES = 1000, 250, 128
FIRST_EVALUATION_SEED = 2**30
TRIAL_SEED = (0, 0, 0, 1)
"""No recording's generator begins from this."""


def collect(
    env: str | gym.Env | VectorEnv,
    steps: int,
    *,
    policy: Any = None,
    epsilon: float | None = None,
    temperature: float | None = None,
    noise: float | None = None,
    environments: Sequence[int | str] | None = None,
    shift: Shift | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    keys: Sequence[str] = (),
    symbols: bool | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Trajectories:
    """Record `steps` transitions, with their actions, rewards and any hidden states.

    Unless one kind of noise is given, a few trial episodes find the most that the demonstrator bears: at most an
    `epsilon` of 0.3 or, for continuous actions, a `noise` of 0.1. The frames of a large recording are mapped from
    temporary files.

    Args:
        env: An id, `package:id`, `module:factory`, or an environment, single or vector, which is left open.
        policy: A function from one observation to an action or to a score for each action; a model with
            `predict`; or a `load_demonstrator` result. By default, the environment's scripted demonstrator. A list of
            them shares the steps equally, and each one's place in the list labels its episodes' environment.
        epsilon: The chance of a uniformly random action. At 1 no policy is needed.
        temperature: Draw actions from the softmax of the policy's scores over this. 0 is deterministic.
        noise: The deviation of Gaussian noise on continuous actions, as a share of half their range.
        environments: Values of the `environment` setting, among which the steps are shared equally.
        shift: Make environments with `CovariateShift`. `environments` then chooses among those.
        env_kwargs: Settings for an environment given by name.
        keys: The entries of Dict observations to keep: by default, all that are numbers.
        symbols: Whether whole numbers in a `Box` are symbols. By default, in a small grid of few values.
    """
    policies = list(policy) if isinstance(policy, list | tuple) else None
    require_at_least(len(policies or environments or [0]), steps=steps)
    require_at_least(0, seed=seed)
    at_random = Noise.of(epsilon, temperature, noise).epsilon == 1
    if policies is not None and (environments or shift or not policies):
        raise InputError("Each of several policies is an environment; give one or more, and no environments or shift.")
    if shift and isinstance(env, VectorEnv):
        raise InputError("A vector environment's start states cannot be shifted; give its id, or a single copy.")
    if not isinstance(env, str) and ((environments and not shift) or env_kwargs):
        raise InputError("`environments` and `env_kwargs` configure a new environment; give its id, not an instance.")
    variants = [{"environment": c} for c in environments] if environments and not shift else [{}] * len(policies or [0])
    # One for each demonstrator: environments that differed in their noise would differ in more than was asked for.
    chosen: list[Noise | None] = [None] * len(policies or [0])
    if epsilon is None and temperature is None and noise is None and not shift:
        settings = {**(env_kwargs or {}), **variants[0]}
        chosen = [_by_trial(env, settings, one, steps // len(chosen), progress) for one in policies or [policy]]
    with progress_bar("recording", steps, progress) as advance, EpisodeLog(steps, seed) as log:
        resumed, capture = sum(map(len, log.episodes)), None
        advance(resumed)
        for index, variant in enumerate(variants):
            share = steps // len(variants) + (index < steps % len(variants))
            done = min(share, resumed)
            resumed -= done
            # A recording that is resumed must not repeat the episodes that it began with.
            rng = np.random.default_rng([seed, index, done] if done else [seed, index])
            settings, label = {**(env_kwargs or {}), **variant}, index if policies else variant.get("environment")
            copies = _copies(env, share, at_random)
            with _shifted(env, settings, shift, environments) if shift else _opened(env, settings, copies) as vector:
                action_space = vector.single_action_space
                capture = capture or capture_for(vector, (keys,) if isinstance(keys, str) else keys)
                store = store_for(capture, vector.single_observation_space)
                player, added = (policies[index], chosen[index]) if policies else (policy, chosen[0])
                added = added or Noise.of(epsilon, temperature, noise, action_spec(action_space))
                for episode in _demonstrate(vector, player, added, share - done, rng, store):
                    log.add(episode if label is None else replace(episode, environment=label))
                    advance(len(episode))
    return Trajectories(log.episodes, action_space=action_space, capture=capture and capture.with_symbols(symbols))


def _by_trial(
    env: str | gym.Env | VectorEnv, settings: Mapping[str, Any], policy: Any, steps: int, progress: bool
) -> Noise | None:
    """The default noise for a recording of `steps`. None if that is too short for a trial."""
    if not (each := trial_steps(steps)):
        return None
    with _opened(env, settings, _copies(env, each, at_random=False)) as vector:
        usual = Noise.of(None, None, None, action_spec(vector.single_action_space))

        def play(noise: Noise, count: int) -> list[Episode]:
            # Not from the recording's seed, so that a sweep's seeds and a budget's rounds all get the same noise.
            rng = np.random.default_rng(TRIAL_SEED)
            with closing(_demonstrate(vector, policy, noise, count, rng, lambda _: np.zeros(1), "unknown")) as episodes:
                return list(islice(episodes, MOST_EPISODES))

        chosen = bearable(usual, play, each)
    if progress:
        ((name, amount),), (most,) = chosen.as_argument().items(), usual.as_argument().values()
        reason = "" if chosen == usual else f", as {most:g} cost the demonstrator too much in trial episodes"
        print(f"Recording with {name} {amount:g}{reason}; --{name} sets another.", flush=True)
    return chosen


def _copies(env: str | gym.Env | VectorEnv, steps: int, at_random: bool) -> int:
    if game_of(env) is None:
        return min(1 + steps // STEPS_PER_COPY, MOST_COPIES)
    steps_per_copy = RANDOM_PROCGEN_STEPS_PER_COPY if at_random else PROCGEN_STEPS_PER_COPY
    return min(1 + steps // steps_per_copy, MOST_PROCGEN_COPIES)


def _opened(env: str | gym.Env | VectorEnv, settings: Mapping[str, Any], copies: int) -> Any:
    if isinstance(env, str):
        return closing(make_vector_env(env, settings, copies))
    return nullcontext(as_vector(env))


@contextmanager
def _shifted(env: Any, settings: Mapping[str, Any], shift: Shift, environments: Any) -> Iterator[VectorEnv]:
    with closing(make_env(env, settings)) if isinstance(env, str) else nullcontext(env) as single:
        yield as_vector(CovariateShift(single, shift, environments))


def _demonstrate(
    env: VectorEnv,
    policy: Any,
    noise: Noise,
    steps: int,
    rng: np.random.Generator,
    store: Store,
    unfinished: Ending = "truncated",
) -> Generator[Episode, None, None]:
    spec = action_spec(env.single_action_space)
    if policy is None and noise.epsilon == 1:
        width = spec.size if spec.categorical else spec.shape[0]
        policy = Demonstrator(lambda observations, infos: np.zeros((len(observations), width), int))
    if policy is None and (policy := scripted_demonstrator(env)) is None:
        raise InputError(
            "This environment has no scripted demonstrator; record a Stable-Baselines3 agent with --policy agent.zip "
            "(in Python, `policy` can be any function), train on recordings of your own with --data, or record "
            "random play with --epsilon 1."
        )
    if hasattr(policy, "in_env"):  # A checkpoint fits itself to the environment.
        policy = policy.in_env(env)
    require_fitting_spaces(policy, env.single_observation_space, spec.space)
    demonstrator = as_demonstrator(policy, spec.space)

    def act(observations: Sequence[Any], infos: Infos, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        infos = [{**info, EPISODE_START: start} for info, start in zip(infos, starts, strict=True)]
        return noise.choose(demonstrator.preferences(observations, infos), rng, spec)

    with twinned(env, demonstrator):
        yield from record(env, act, steps, training_seed(rng), store, unfinished)


def training_seed(rng: np.random.Generator) -> int:
    """An environment seed below those that evaluation uses."""
    return int(rng.integers(FIRST_EVALUATION_SEED // 2))
