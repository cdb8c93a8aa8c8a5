"""Our own format for agents, which has no pickle."""

from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.type_aliases import GymEnv

from latent_actions.agents.actors import actor_of, new_actor
from latent_actions.agents.sb3.algorithms import ALGORITHMS, name_of
from latent_actions.agents.sb3.policy import LatentPolicy
from latent_actions.agents.sb3.ppo import LatentPPO
from latent_actions.agents.sb3.presets import warm_start_settings
from latent_actions.agents.sb3.warm_start import WarmStart
from latent_actions.agents.wrappers.layouts import native_space
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.storage.files import read_manifest, reading
from latent_actions.storage.weights import CONFIG, load_module, save_tensors

FORMAT_VERSION = 1


class _Spaces(gym.Env):
    """Stands in for the environment while an agent that has none is built."""

    def __init__(self, config: ActorConfig) -> None:
        self.observation_space = native_space(config.preprocessing)
        self.action_space = config.agent_space


def build_agent(actor: Actor, env: GymEnv | str | None, algorithm: str = "ppo", **options: Any) -> WarmStart:
    """One that starts from `actor`, and may have no environment."""
    place = _Spaces(actor.config) if env is None else env
    if algorithm == "ppo":
        agent = LatentPPO.from_pretrained(actor, place, **options)
    else:
        options = {"kl_coef": warm_start_settings(algorithm, 1)["kl_coef"]} | options  # A2C must be asked.
        agent = LatentPolicy.into(ALGORITHMS[algorithm].algorithm(), actor, place, **options)
    if env is None:
        agent.env = None
    return agent


def save_agent(agent: WarmStart, folder: Path) -> None:
    counters, tensors = agent.training_state()
    config = {"actor": agent.policy.config, "algorithm": name_of(type(agent)), **counters}
    save_tensors(folder, "agent", FORMAT_VERSION, config, tensors)


def steps_taken(folder: Path) -> int:
    """By the agent in `folder`; 0 if there is none."""
    if not (folder / CONFIG).exists():
        return 0
    with reading(folder / CONFIG):
        return int(read_manifest(folder / CONFIG, "agent", FORMAT_VERSION)["num_timesteps"])


def actor_config(folder: Path) -> ActorConfig:
    """Of the agent in `folder`, without reading its weights."""
    with reading(folder / CONFIG):
        return ActorConfig.from_json(read_manifest(folder / CONFIG, "agent", FORMAT_VERSION)["actor"])


def read_agent(folder: Path, env: GymEnv | str | None, algorithm: str | None = None, **options: Any) -> WarmStart:
    """A decoded agent is stored as PPO's, and can be read as the start of any `algorithm`."""
    config, weights = load_module(folder, "agent", FORMAT_VERSION)
    stored = config.get("algorithm", "ppo")
    if algorithm and algorithm != stored:
        return build_agent(actor_of(read_agent(folder, None, device="cpu")), env, algorithm, **options)
    with reading(folder):
        actor = new_actor(ActorConfig.from_json(config["actor"]))
    agent = build_agent(actor, env, stored, **options)
    with reading(folder):
        agent.load_training_state(config, weights)
    return agent
