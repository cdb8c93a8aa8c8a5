"""The few algorithms that a checkpoint's settings leave no doubt about, loaded whole so that they can train on."""

import warnings
from importlib.util import find_spec
from typing import Any

import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv

from latent_actions.agents.checkpoints.archive import Archive
from latent_actions.agents.checkpoints.checkpoint import statistics_of
from latent_actions.agents.checkpoints.files import CheckpointFiles
from latent_actions.agents.sb3.algorithms import ALGORITHMS
from latent_actions.agents.sb3.ppo import LatentPPO
from latent_actions.agents.sb3.warm_start import WarmStart, warm_started
from latent_actions.storage.files import reading

SETTINGS: dict[type[BaseAlgorithm], set[str]] = {
    LatentPPO: {"gae_lambda", "batch_size", "clip_range", "critic_warmup_steps"},
    PPO: {"gae_lambda", "batch_size", "clip_range"},
    A2C: {"gae_lambda"},
    DQN: {"batch_size", "exploration_fraction"},
}
"""Which of these settings each has, and has no more."""


def algorithm_of(archive: Archive) -> type[BaseAlgorithm] | None:
    """None also where Stable-Baselines3 itself could not load the file as it is."""
    fields = archive.fields
    if "warm_start_of" in fields:
        return warm_started(ALGORITHMS[fields["warm_start_of"]].algorithm())
    of_gym = "'gym." in str(fields["action_space"].get(":type:")) and not find_spec("shimmy")
    # sb3-contrib's algorithms add to these a policy of their own, or settings.
    module = str(fields["policy_class"].get("__module__"))
    of_contrib = module.startswith("sb3_contrib") or module.endswith(".maskable") or "n_quantiles" in fields
    if of_gym or of_contrib or "HerReplayBuffer" in str(fields.get("replay_buffer_class")):
        return None
    held = fields.keys() & set().union(*SETTINGS.values())
    return next((algorithm for algorithm, settings in SETTINGS.items() if held == settings), None)


def load_algorithm(
    algorithm: type[BaseAlgorithm], files: CheckpointFiles, env: GymEnv | None, device: torch.device
) -> BaseAlgorithm:
    """Without `env` it holds the statistics beside it, for `evaluate`, and allocates no replay buffer."""
    archive = Archive(files.archive)
    archive.require_loadable_whole()
    statistics, lacks = (None, False) if issubclass(algorithm, WarmStart) else statistics_of(files, archive)
    if env is not None:
        agent = algorithm.load(files.archive, env, device)
    else:
        smallest: dict[str, Any] = {"buffer_size": 1} if algorithm is DQN else {}
        with reading(files.archive):
            agent = algorithm.load(files.archive, device=device, **smallest)
        vars(agent)["_vec_normalize_env"] = statistics
        if smallest:
            vars(agent).update(buffer_size=archive.fields["buffer_size"], replay_buffer=_BufferOnDemand(agent))
    if (statistics or lacks is not False) and agent.get_vec_normalize_env() is None:
        cure = f"wrap the environment with {files.statistics}" if statistics else "its statistics are not beside it"
        warnings.warn(f"{files.archive} was trained behind VecNormalize; {cure}.", stacklevel=3)
    if env is None and (files.wrappers or files.config.get("frame_stack")):
        warnings.warn(
            f"{files.archive} was trained behind wrappers or a stack of frames; to play it with them, load its folder.",
            stacklevel=3,
        )
    return agent


class _BufferOnDemand:
    """Puts the real replay buffer in its own place when the agent first uses it."""

    def __init__(self, agent: Any) -> None:
        self.agent = agent

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        agent = self.agent
        if agent.replay_buffer is self:
            agent.replay_buffer = agent.replay_buffer_class(
                agent.buffer_size,
                agent.observation_space,
                agent.action_space,
                device=agent.device,
                n_envs=agent.n_envs,
                optimize_memory_usage=agent.optimize_memory_usage,
                **agent.replay_buffer_kwargs,
            )
        return getattr(agent.replay_buffer, name)
