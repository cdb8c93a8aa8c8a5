"""An algorithm with a critic that is warmed up first, and a fading penalty for leaving the clone."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from latent_actions.agents.sb3.algorithms import name_of, takes
from latent_actions.agents.sb3.off_policy import OffPolicyWarmStart
from latent_actions.agents.sb3.on_policy import OnPolicyWarmStart
from latent_actions.agents.sb3.presets import settings_for_spaces, warm_start_settings
from latent_actions.errors import InputError

WarmStart = OnPolicyWarmStart | OffPolicyWarmStart
SETTINGS = ("critic_warmup_steps", "kl_coef", "kl_decay_steps")


@cache
def warm_started(algorithm: type[BaseAlgorithm]) -> Any:
    """A subclass of the same name, so that logs and messages are as usual."""
    if issubclass(algorithm, WarmStart):
        return algorithm
    start = OffPolicyWarmStart if issubclass(algorithm, OffPolicyAlgorithm) else OnPolicyWarmStart
    return type(algorithm.__name__, (start, algorithm), {"__module__": __name__})


def wants_warm_start(algorithm: type[BaseAlgorithm], given: Mapping[str, Any]) -> bool:
    """Those that take PPO's policies stay as they are, unless they are `given` a setting that they lack."""
    if name_of(algorithm) not in ("ppo", "a2c"):
        return True
    lacking = [setting for setting in SETTINGS if setting in given and not takes(algorithm, setting)]
    if lacking and takes(algorithm, "cg_max_steps"):
        raise InputError(f"TRPO takes no `{lacking[0]}`, as its trust region does that work; leave it out.")
    return bool(lacking)


def with_defaults(algorithm: type[BaseAlgorithm], policy: type, env: Any, given: dict[str, Any]) -> Any:
    """The `warm_started` algorithm, with our settings where none are `given`."""
    name, kind = name_of(algorithm), warm_started(algorithm)
    defaults = warm_start_settings(name, getattr(env, "num_envs", 1))
    if issubclass(kind, OffPolicyAlgorithm):
        defaults |= settings_for_spaces(name, env.observation_space, spaces.flatdim(env.action_space))
    if given.get("replay_buffer_class"):
        defaults["n_steps"] = 1
    settings = {key: value for key, value in defaults.items() if takes(kind, key)} | given
    return kind(policy, env, **settings | {"policy_kwargs": defaults.get("policy_kwargs", {}) | given["policy_kwargs"]})
