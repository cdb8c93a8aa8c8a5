"""Named sets of `LatentPPO`'s settings, and the other algorithms' defaults."""

import math
from typing import Any, Literal, get_args

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.noise import NormalActionNoise

from latent_actions.errors import InputError
from latent_actions.lapo.policies import BACKBONES

Preset = Literal["cautious", "bold", "procgen", "procgen-bold"]
ROLLOUT = 2048
PROCGEN_ROLLOUT, PROCGEN_MINIBATCHES = 256, 8
"""Steps of each copy."""
FROM_SCRATCH = {
    "learning_rate": 3e-4,
    "batch_size": 64,
    "n_epochs": 10,
    "target_kl": None,
    "critic_warmup_steps": 0,
    "gae_lambda": 0.95,
    "cautious": False,
}
"""Stable-Baselines3's own defaults: a policy that knows nothing has nothing to lose."""
NOTHING_TO_KEEP = {"critic_warmup_steps": 0, "kl_coef": 0.0, "refit_steps": 0, "policy_kwargs": {"freeze_trunk": False}}
NOISE = 0.15
"""How widely off-policy algorithms explore around the clone's action at first, in half ranges."""
WARMUP, OFF_POLICY_ROLLOUT = 4096, 64
BUFFER_BYTES = 2e9


def ppo_settings(preset: Preset, copies: int, frozen: bool = True) -> dict[str, Any]:
    if preset not in get_args(Preset):
        raise InputError(f"preset is {preset!r}; use one of {get_args(Preset)}.")
    if preset == "cautious":
        # λ = 1 keeps early value errors out of the advantages.
        return {
            "n_steps": max(8, ROLLOUT // copies),
            "batch_size": 256,
            "n_epochs": 5,
            "learning_rate": 3e-4,
            "gae_lambda": 1.0,
            "target_kl": 0.02,
        }
    if preset == "bold":
        bold = {"cautious": False, "gae_lambda": 0.93, "n_epochs": 10, "validate_every": 2 * ROLLOUT}
        return ppo_settings("cautious", copies) | bold
    if preset == "procgen-bold":
        # A short horizon ties a death to the few steps that caused it, and a clone has no need to explore.
        short = {"gamma": 0.98, "gae_lambda": 0.9, "ent_coef": 0.0, "kl_coef": 0.0}
        usual = ppo_settings("procgen", copies, frozen)
        halved = {name: usual[name] // 2 for name in ("n_steps", "batch_size")}
        return usual | short | halved | {"learning_rate": usual["learning_rate"] / 2}
    return {
        "n_steps": PROCGEN_ROLLOUT,
        "batch_size": PROCGEN_ROLLOUT * copies // PROCGEN_MINIBATCHES,
        "n_epochs": 3,
        # The benchmark's rate is for a whole network. The few layers after a frozen trunk hardly move at it.
        "learning_rate": 2e-3 if frozen else 5e-4,
        "gamma": 0.999,
        "gae_lambda": 0.95,
        "ent_coef": 0.01,
        "normalise_rewards": True,
        "cautious": False,
        "kl_coef": 0.03,
        "refit_steps": 16_384,
        "policy_kwargs": {"freeze_trunk": frozen},
    }


def preset_for(network: str, preset: str) -> Any:
    return BACKBONES[network].ppo_preset if preset == "auto" else preset


def ppo_options(network: str, preset: str = "auto", from_scratch: bool = False) -> dict[str, Any]:
    """What a run passes to `LatentPPO.from_pretrained`, for a policy with this `network`."""
    preset = preset_for(network, preset)
    if not from_scratch:
        return {"preset": preset}
    return {"preset": preset} | (NOTHING_TO_KEEP if preset.startswith("procgen") else FROM_SCRATCH)


def warm_start_settings(algorithm: str, copies: int) -> dict[str, Any]:
    """For any algorithm but `LatentPPO`."""
    start = {"critic_warmup_steps": WARMUP, "kl_coef": 0.1, "kl_decay_steps": 200_000}
    if algorithm == "a2c":
        rollouts = {"n_steps": max(8, ROLLOUT // 4 // copies), "normalize_advantage": True}
        return start | rollouts | {"learning_rate": 1e-4}
    if algorithm in ("ppo", "maskable-ppo"):
        return start | ppo_settings("cautious", copies)
    return start | _off_policy_settings(algorithm, copies)


def _off_policy_settings(algorithm: str, copies: int) -> dict[str, Any]:
    """One update for every four steps is cheap. Returns over several steps and a quick target make up for that."""
    shared = {
        "learning_rate": 1e-3,
        "batch_size": 256,
        "train_freq": max(1, OFF_POLICY_ROLLOUT // copies),
        "gradient_steps": max(OFF_POLICY_ROLLOUT, copies) // 4,
        "n_steps": 5,
        "tau": 0.02,
        "learning_starts": 0,
        "kl_coef": 2.0,
    }
    soft = {"ent_coef": "auto_0.001"}
    # These move their target once for each rollout.
    values = {"target_update_interval": max(OFF_POLICY_ROLLOUT, copies), "tau": 0.25}
    values |= {"exploration_initial_eps": 0.02, "exploration_final_eps": 0.02}
    quantiles = {"policy_kwargs": {"n_quantiles": 25}}
    own: dict[str, dict[str, Any]] = {
        "sac": soft,
        "tqc": soft | quantiles,
        "td3": {"tau": 0.04, "target_policy_noise": NOISE},
        "dqn": values,
        "qrdqn": values | quantiles,
    }
    return shared | own[algorithm]


def settings_for_spaces(algorithm: str, observations: spaces.Space, n_parts: int) -> dict[str, Any]:
    """The rest of an off-policy algorithm's settings, for actions of `n_parts` numbers."""
    # Stable-Baselines3's own `load` makes a buffer of whole observations, and of single steps where they are dicts.
    size = 2 * spaces.flatdim(observations) * np.dtype(observations.dtype or np.float32).itemsize
    settings: dict[str, Any] = {"buffer_size": int(np.clip(BUFFER_BYTES / size, 20_000, 300_000))}
    if isinstance(observations, spaces.Dict):
        settings["n_steps"] = 1
    if algorithm in ("sac", "tqc"):
        settings["target_entropy"] = n_parts * math.log(NOISE * math.sqrt(2 * math.pi * math.e))
    if algorithm == "td3":
        settings["action_noise"] = NormalActionNoise(np.zeros(n_parts), np.full(n_parts, NOISE))
    return settings
