"""Everything that touches Stable-Baselines3."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latent_actions.agents.adapters import wrap_env
    from latent_actions.agents.checkpoints import load_agent, load_demonstrator
    from latent_actions.agents.encoders import EncoderExtractor, VecEncodeObservation
    from latent_actions.agents.evaluation import evaluate
    from latent_actions.agents.grounding import ground
    from latent_actions.agents.policy import LatentPolicy
    from latent_actions.agents.ppo import LatentPPO
    from latent_actions.agents.procgen import ProcgenVecEnv

__all__ = [
    "EncoderExtractor",
    "LatentPPO",
    "LatentPolicy",
    "ProcgenVecEnv",
    "VecEncodeObservation",
    "evaluate",
    "ground",
    "load_agent",
    "load_demonstrator",
    "wrap_env",
]

# Resolved on first use, so that the command line can read its settings without loading torch.
_HOMES = {
    "EncoderExtractor": "encoders",
    "LatentPPO": "ppo",
    "LatentPolicy": "policy",
    "ProcgenVecEnv": "procgen",
    "VecEncodeObservation": "encoders",
    "evaluate": "evaluation",
    "ground": "grounding",
    "load_agent": "checkpoints",
    "load_demonstrator": "checkpoints",
    "wrap_env": "adapters",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
