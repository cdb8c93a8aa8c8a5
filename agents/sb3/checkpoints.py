"""Agents on disk: ours, without pickle, and Stable-Baselines3's own."""

import copy
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv

from latent_actions.agents.runs.folder import RunFolder
from latent_actions.agents.sb3.extractor import native_space
from latent_actions.agents.sb3.policy import LatentPolicy
from latent_actions.agents.sb3.ppo import LatentPPO
from latent_actions.agents.sb3.presets import ppo_options
from latent_actions.agents.wrappers.adapters import wrap_env
from latent_actions.agents.wrappers.capturing import make_env_for
from latent_actions.envs.demonstrators import Demonstrator, Infos
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.storage.files import PathLike, read_manifest, reading
from latent_actions.storage.weights import (
    CONFIG,
    load_module,
    load_optimizer,
    optimizer_tensors,
    prefixed,
    save_tensors,
    take_prefixed,
)
from latent_actions.training import resolve_device

FORMAT_VERSION = 1
COUNTERS = ("num_timesteps", "_critic_steps")
OPTIONAL_COUNTERS = ("_boldness", "_n_updates")
EARLIER_NETWORKS = ("_before_update", "_cloned")


class _Spaces(gym.Env):
    """Stands in for the environment while an agent that has none is built."""

    def __init__(self, config: ActorConfig) -> None:
        self.observation_space = native_space(config.preprocessing)
        self.action_space = spaces.Discrete(config.n_actions)


def build_agent(actor: Actor, env: GymEnv | str | None, **ppo_kwargs: Any) -> LatentPPO:
    """`LatentPPO.from_pretrained`, which may have no environment."""
    agent = LatentPPO.from_pretrained(actor, _Spaces(actor.config) if env is None else env, **ppo_kwargs)
    if env is None:
        agent.env = None
    return agent


def save_agent(agent: LatentPPO, folder: Path) -> None:
    """The networks, and all else that the next update depends on."""
    counters = {name.lstrip("_"): getattr(agent, name) for name in (*COUNTERS, *OPTIONAL_COUNTERS)}
    tensors = agent.policy.mlp_extractor.state_dict() | prefixed("optimizer", optimizer_tensors(agent.policy.optimizer))
    for name in EARLIER_NETWORKS:
        if networks := getattr(agent, name):
            tensors |= prefixed(name.lstrip("_"), networks.state_dict())
    if agent.normalise_rewards:
        counters["returns_seen"] = {name: float(value) for name, value in vars(agent._returns_seen).items()}
    save_tensors(folder, "agent", FORMAT_VERSION, {"actor": agent.policy.config, **counters}, tensors)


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


def read_agent(folder: Path, env: GymEnv | str | None, **ppo_kwargs: Any) -> LatentPPO:
    config, weights = load_module(folder, "agent", FORMAT_VERSION)
    with reading(folder):
        actor = Actor(ActorConfig.from_json(config["actor"]))
    agent = build_agent(actor, env, **ppo_kwargs)
    with reading(folder):
        load_optimizer(agent.policy.optimizer, take_prefixed("optimizer", weights))
        for name in EARLIER_NETWORKS:
            if earlier := take_prefixed(name.lstrip("_"), weights):
                setattr(agent, name, copy.deepcopy(agent.policy.mlp_extractor))
                getattr(agent, name).load_state_dict(earlier)
        for name, value in config.get("returns_seen", {}).items():
            setattr(agent._returns_seen, name, np.float64(value))
        agent.policy.mlp_extractor.load_state_dict(weights)
        for name in COUNTERS:
            setattr(agent, name, config[name.lstrip("_")])
        for name in OPTIONAL_COUNTERS:
            setattr(agent, name, config.get(name.lstrip("_"), getattr(agent, name)))
    return agent


def load_agent(run: PathLike, env: GymEnv | str | None = None, *, device: str = "auto") -> BaseAlgorithm:
    """The latest agent of a run folder, fine-tuned or else decoded, without unpickling anything.

    Given the path of a PPO, A2C or DQN checkpoint instead, load that. Stable-Baselines3 unpickles it, so it must
    be one that you trust. Pass `env` to go on training.
    """
    path, target = Path(run), resolve_device(device)
    if path.is_dir():
        folder = RunFolder.open(path)
        return read_agent(folder.latest_agent(), env, device=target, **_ppo_options(folder))
    path = path if path.exists() else path.with_name(path.name + ".zip")
    with reading(path):
        if not (zipfile.is_zipfile(path) and zipfile.Path(path, "data").exists()):
            raise InputError(f"{run} is neither a run folder nor a Stable-Baselines3 checkpoint; check the path.")
        with zipfile.ZipFile(path) as archive:
            fields = json.loads(archive.read("data"))
        # A checkpoint does not name its algorithm, but each has settings of its own.
        marks: dict[str, Any] = {
            "critic_warmup_steps": LatentPPO,
            "clip_range": PPO,
            "exploration_fraction": DQN,
            "gae_lambda": A2C,
        }
        algorithm = next((algorithm for mark, algorithm in marks.items() if mark in fields), None)
        if algorithm is None:
            raise InputError(f"{path} is not from PPO, A2C or DQN; load it yourself and pass the model.")
        agent = algorithm.load(path, device=target)
    if env is None:
        return agent
    preprocessing = agent.policy.actor.config.preprocessing if isinstance(agent.policy, LatentPolicy) else None
    env = make_env_for(preprocessing, env) if isinstance(env, str) else env
    if preprocessing:
        env = wrap_env(agent, env)  # type: ignore[type-var]
    return algorithm.load(path, env, target)


def _ppo_options(run: RunFolder) -> dict[str, Any]:
    """The stored critic makes sense only under the discount and the scale of rewards that it learned with."""
    preset, from_scratch = run.settings.get("ppo_preset", "auto"), run.settings.get("method") == "ppo"
    options = ppo_options(actor_config(run.latest_agent()).network, preset, from_scratch)
    return options if options.get("preset") == "procgen" else {}


def load_demonstrator(checkpoint: PathLike | BaseAlgorithm) -> Demonstrator:
    """A Stable-Baselines3 model, or its file, as a `policy` for `collect`.

    Unlike the bare model it offers its logits or Q-values, which is what a temperature acts on.
    """
    if re.fullmatch(r"[\w.]+:\w+", str(checkpoint)) and not any(
        Path(f"{checkpoint}{end}").exists() for end in ("", ".zip")
    ):
        raise InputError(
            f"{checkpoint} looks like a function, and only a checkpoint or a run can be loaded; record a function in "
            'Python, with latent_actions.envs.collect(env, steps, policy=function).save("data"), and give --data.'
        )
    model = checkpoint if isinstance(checkpoint, BaseAlgorithm) else load_agent(checkpoint, device="cpu")
    policy = model.policy
    if not isinstance(model.action_space, spaces.Discrete):
        raise InputError(f"The checkpoint acts in {model.action_space}; give one with Discrete actions.")
    policy.set_training_mode(False)

    @torch.no_grad()
    def preferences(observations: Sequence[Any], infos: Infos) -> np.ndarray:
        first = observations[0]
        batch: Any = (
            {k: np.stack([o[k] for o in observations]) for k in first}
            if isinstance(first, dict)
            else np.stack(observations)
        )
        tensors = policy.obs_to_tensor(batch)[0]
        if isinstance(policy, ActorCriticPolicy):
            return policy.get_distribution(tensors).distribution.logits.cpu().numpy()  # type: ignore[union-attr]
        if isinstance(model, DQN):
            return model.q_net(tensors).cpu().numpy()
        return np.eye(model.action_space.n)[model.predict(batch, deterministic=True)[0]]  # type: ignore[attr-defined]

    return Demonstrator(preferences, model.observation_space, model.action_space)
