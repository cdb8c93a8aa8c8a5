"""Named sets of `LatentPPO`'s settings."""

from typing import Any, Literal, get_args

from latent_actions.errors import InputError
from latent_actions.lapo.policies import BACKBONES

Preset = Literal["cautious", "procgen"]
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


def ppo_settings(preset: Preset, copies: int, frozen: bool = True) -> dict[str, Any]:
    if preset not in get_args(Preset):
        raise InputError(f"preset is {preset!r}; use one of {get_args(Preset)}.")
    if preset == "cautious":
        # Whole returns (λ = 1) keep a young critic's blind spots out of the advantages.
        return {
            "n_steps": max(8, ROLLOUT // copies),
            "batch_size": 256,
            "n_epochs": 5,
            "learning_rate": 3e-4,
            "gae_lambda": 1.0,
            "target_kl": 0.02,
        }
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
    return {"preset": preset} | (FROM_SCRATCH if preset == "cautious" else NOTHING_TO_KEEP)
