"""Everything that touches Stable-Baselines3."""

from typing import TYPE_CHECKING

from latent_actions.lazy import lazy_exports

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
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
