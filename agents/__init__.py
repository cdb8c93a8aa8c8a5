"""Everything that touches Stable-Baselines3."""

from typing import TYPE_CHECKING

from latent_actions.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from latent_actions.agents.evaluation.playing import evaluate
    from latent_actions.agents.methods.grounding import ground
    from latent_actions.agents.reports.page import report
    from latent_actions.agents.sb3.checkpoints import load_agent, load_demonstrator
    from latent_actions.agents.sb3.encoders import EncoderExtractor, VecEncodeObservation
    from latent_actions.agents.sb3.policy import LatentPolicy
    from latent_actions.agents.sb3.ppo import LatentPPO
    from latent_actions.agents.sweeps.running import sweep
    from latent_actions.agents.wrappers.adapters import wrap_env
    from latent_actions.agents.wrappers.procgen import ProcgenVecEnv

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
    "report",
    "sweep",
    "wrap_env",
]

_HOMES = {
    "EncoderExtractor": "sb3.encoders",
    "LatentPPO": "sb3.ppo",
    "LatentPolicy": "sb3.policy",
    "ProcgenVecEnv": "wrappers.procgen",
    "VecEncodeObservation": "sb3.encoders",
    "evaluate": "evaluation.playing",
    "ground": "methods.grounding",
    "load_agent": "sb3.checkpoints",
    "load_demonstrator": "sb3.checkpoints",
    "report": "reports.page",
    "sweep": "sweeps.running",
    "wrap_env": "wrappers.adapters",
}
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
