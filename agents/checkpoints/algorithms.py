"""The few algorithms that a checkpoint's settings leave no doubt about, loaded whole so that they can train on."""

from importlib.util import find_spec
from typing import Any

from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv

from latent_actions.agents.checkpoints.archive import Archive
from latent_actions.agents.checkpoints.checkpoint import Checkpoint
from latent_actions.agents.checkpoints.playing import Playing
from latent_actions.agents.sb3.algorithms import ALGORITHMS
from latent_actions.agents.sb3.building import warm_started
from latent_actions.agents.sb3.ppo import LatentPPO
from latent_actions.errors import InputError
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
        if str(name := fields["warm_start_of"]) not in ALGORITHMS:
            raise InputError(f"{archive.path} is for the algorithm {name!r}, which this release lacks; upgrade it.")
        return warm_started(ALGORITHMS[name].algorithm())
    of_gym = "'gym." in str(fields["action_space"].get(":type:")) and not find_spec("shimmy")
    # sb3-contrib's algorithms add to these a policy of their own, or settings.
    module = str(fields["policy_class"].get("__module__"))
    of_contrib = module.startswith("sb3_contrib") or module.endswith(".maskable") or "n_quantiles" in fields
    if of_gym or of_contrib or "HerReplayBuffer" in str(fields.get("replay_buffer_class")):
        return None
    held = fields.keys() & set().union(*SETTINGS.values())
    return next((algorithm for algorithm, settings in SETTINGS.items() if held == settings), None)


def load_algorithm(
    algorithm: type[BaseAlgorithm], archive: Archive, checkpoint: Checkpoint, env: GymEnv | None
) -> BaseAlgorithm:
    """Without `env` it holds the statistics of its `checkpoint`, for `evaluate`, and allocates no replay buffer."""
    options: dict[str, Any] = {"device": checkpoint.device, "custom_objects": archive.objects()}
    if env is not None:
        agent = algorithm.load(archive.path, env, **options)
        if agent.env is None:  # The archive had one of its own, which was not read.
            agent.set_env(env)
        _require_as_trained(checkpoint, agent)
        return agent
    smallest: dict[str, Any] = {"buffer_size": 1} if algorithm is DQN else {}
    with reading(archive.path):
        agent = algorithm.load(archive.path, **options, **smallest)
    vars(agent)["_vec_normalize_env"] = checkpoint.statistics
    if smallest:
        vars(agent).update(buffer_size=archive.fields["buffer_size"], replay_buffer=_BufferOnDemand(agent))
    return agent


def _require_as_trained(checkpoint: Checkpoint, agent: BaseAlgorithm) -> None:
    """In training, nothing stands between the algorithm and its environment to add what that lacks."""
    if (checkpoint.statistics or checkpoint.lacks_statistics) and agent.get_vec_normalize_env() is None:
        raise InputError(
            f"{checkpoint.name} was trained behind VecNormalize; to train it further, wrap the environment with its "
            "statistics, by VecNormalize.load."
        )
    if checkpoint.wrappers and (missing := Playing(checkpoint, agent.env).wrappers):
        names = ", ".join(name for name, _ in missing)
        raise InputError(f"{checkpoint.name} was trained behind {names}; to train it further, wrap the environment so.")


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
