"""Joining an algorithm to the warm start."""

from functools import cache
from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from latent_actions.agents.sb3.algorithms import takes
from latent_actions.agents.sb3.off_policy import OffPolicyWarmStart
from latent_actions.agents.sb3.on_policy import OnPolicyWarmStart
from latent_actions.agents.sb3.warm_start import WarmStart


@cache
def warm_started(algorithm: type[BaseAlgorithm]) -> Any:
    """A subclass of the same name, so that logs and messages are as usual. TRPO's is only validated."""
    if issubclass(algorithm, WarmStart):
        return algorithm
    if algorithm is PPO:
        from latent_actions.agents.sb3.ppo import LatentPPO  # It starts itself through `into`, which calls this.

        return LatentPPO
    start: type[WarmStart] = OffPolicyWarmStart if issubclass(algorithm, OffPolicyAlgorithm) else OnPolicyWarmStart
    return type(algorithm.__name__, (WarmStart if has_trust_region(algorithm) else start, algorithm), {})


def has_trust_region(algorithm: type) -> bool:
    return takes(algorithm, "cg_max_steps")
