"""An `EBVAE` in front of a Stable-Baselines3 agent, or inside one."""

import base64
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from safetensors.torch import load
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import Tensor

from latent_actions.agents.wrappers.adapters import refuse_normalised_observations
from latent_actions.agents.wrappers.extractor import FramesExtractor
from latent_actions.data import Preprocessing
from latent_actions.ebvae.model import EBVAE
from latent_actions.ebvae.networks import Encoder
from latent_actions.ebvae.settings import EncoderSettings
from latent_actions.ebvae.wrappers import SpaceEncoder, as_encoder
from latent_actions.storage.files import PathLike
from latent_actions.storage.weights import serialised


class VecEncodeObservation(VecEnvWrapper):
    """Replaces a `VecEnv`'s observations, terminal ones included, with their codes."""

    def __init__(self, venv: VecEnv, encoder: EBVAE | PathLike) -> None:
        refuse_normalised_observations(venv)
        self._codes = SpaceEncoder(encoder, venv.observation_space)
        super().__init__(venv, observation_space=self._codes.code_space)

    def reset(self) -> np.ndarray:
        return self._codes.reset(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for copy, info in enumerate(infos):
            if "terminal_observation" in info:
                info["terminal_observation"] = self._codes.final(info["terminal_observation"], copy)
        return self._codes.step(observations, dones), rewards, dones, infos


class EncoderExtractor(BaseFeaturesExtractor):
    """A features extractor whose features are an encoder's codes. Use `policy_kwargs` to make one.

    Stable-Baselines3 builds an extractor for each network and again on loading, so the constructor is given the
    weights themselves, as text: a saved agent needs no other file.
    """

    # Checkpoints record this path, so it must not follow the file.
    __module__ = "latent_actions.agents"

    def __init__(
        self, observation_space: spaces.Space, *, config: dict[str, Any], weights: str, trainable: bool = False
    ) -> None:
        preprocessing = Preprocessing.from_json(config["preprocessing"])
        settings = EncoderSettings(**config["settings"])
        super().__init__(observation_space, settings.size)
        self.frames = FramesExtractor(observation_space, preprocessing)
        with torch.random.fork_rng([]):
            self.encoder = Encoder(preprocessing, settings)
        self.encoder.load_state_dict(load(base64.b64decode(weights)))
        self.encoder.requires_grad_(trainable)

    @classmethod
    def policy_kwargs(cls, encoder: EBVAE | PathLike, *, trainable: bool = False) -> dict[str, Any]:
        """For any algorithm's `policy_kwargs`. A `trainable` copy moves with the agent, and is then not identified."""
        learned = as_encoder(encoder).learned
        network = learned.model.encoder
        weights = serialised(network.state_dict())
        return {
            "features_extractor_class": cls,
            "features_extractor_kwargs": {
                "config": {"preprocessing": asdict(network.preprocessing), "settings": asdict(learned.settings)},
                "weights": base64.b64encode(weights).decode(),
                "trainable": trainable,
            },
            "normalize_images": False,
        }

    def forward(self, observations: Tensor | dict[str, Tensor]) -> Tensor:
        return self.encoder(self.frames(observations).flatten(1, 2))

    def apply(self, fn: Any) -> "EncoderExtractor":
        """Stop here, because this is how `ortho_init`, which is on by default, would overwrite the weights."""
        fn(self)
        return self
