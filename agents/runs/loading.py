"""Opening a run's agent, or a Stable-Baselines3 checkpoint."""

import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv

from latent_actions.agents.actors import actor_in
from latent_actions.agents.methods import METHODS
from latent_actions.agents.runs.folder import RunFolder
from latent_actions.agents.sb3.checkpoints import actor_config, read_agent
from latent_actions.agents.sb3.ppo import LatentPPO
from latent_actions.agents.sb3.presets import ppo_options
from latent_actions.agents.wrappers.adapters import training_env
from latent_actions.envs.demonstrators import Demonstrator, Infos
from latent_actions.envs.factory import make_env
from latent_actions.errors import InputError
from latent_actions.spaces import action_spec
from latent_actions.storage.files import PathLike, reading
from latent_actions.training import resolve_device


def load_agent(run: PathLike, env: GymEnv | str | None = None, *, device: str = "auto") -> BaseAlgorithm:
    """The latest agent of a run folder, fine-tuned or else decoded, without unpickling anything.

    Given the path of a PPO, A2C or DQN checkpoint instead, load that. Stable-Baselines3 unpickles it, so it must
    be one that you trust. Pass `env` to go on training.
    """
    path, target = Path(run), resolve_device(device)
    if path.is_dir():
        folder = RunFolder.open(path)
        return read_agent(folder.latest_agent(), env, device=target, **ppo_options_of(folder))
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
    if actor_in(agent):
        env = training_env(agent, env)
    elif isinstance(env, str):
        env = make_env(env)
    return algorithm.load(path, env, target)


def ppo_options_of(run: RunFolder) -> dict[str, Any]:
    """The stored critic makes sense only under the discount and the scale of rewards that it learned with."""
    from_scratch = METHODS[run.settings.get("method", "lapo")].from_scratch
    return ppo_options(actor_config(run.latest_agent()).network, run.settings.get("ppo_preset", "auto"), from_scratch)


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
    actions = action_spec(model.action_space)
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
        return np.eye(actions.size)[actions.from_env(model.predict(batch, deterministic=True)[0])]

    return Demonstrator(preferences, model.observation_space, model.action_space)
