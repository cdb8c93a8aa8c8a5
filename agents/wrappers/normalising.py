"""Training and playing behind `VecNormalize`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from latent_actions.errors import InputError


def pass_observations_through(env: Any) -> None:
    """Switch off `norm_obs` in the user's own wrapper, so that the statistics which they save say so too.

    The decoded policy standardises its inputs as the recordings were. Rewards stay normalised.
    """
    normaliser = unwrap_vec_normalize(env) if isinstance(env, VecEnv) else None
    if normaliser is None or not normaliser.norm_obs:
        return
    if normaliser is not env and normaliser.observation_space != normaliser.venv.observation_space:
        raise InputError("The wrappers around VecNormalize expect its rescaled images; give it norm_obs=False.")
    normaliser.norm_obs, normaliser.observation_space = False, normaliser.venv.observation_space
    # EvalCallback copies these to the wrapper of its own environment, which then changes nothing but by clipping.
    statistics = normaliser.obs_rms
    for running in statistics.values() if isinstance(statistics, dict) else [statistics]:
        vars(running).update(vars(RunningMeanStd(shape=running.mean.shape)))
    warnings.warn(
        "The pretrained policy standardises its own observations, so this VecNormalize now has norm_obs=False. "
        "Give the same to any other that the agent plays behind.",
        stacklevel=3,
    )


@contextmanager
def own_rewards(env: VecEnv) -> Iterator[None]:
    """For the time being, any `VecNormalize` leaves the rewards and its statistics as they are."""
    if (normaliser := unwrap_vec_normalize(env)) is None:
        yield
        return
    before = normaliser.norm_reward, normaliser.training
    normaliser.norm_reward = normaliser.training = False
    try:
        yield
    finally:
        normaliser.norm_reward, normaliser.training = before
