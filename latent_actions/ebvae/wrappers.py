"""Gymnasium wrappers that show an agent codes in place of observations."""

import os
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from latent_actions.ebvae.model import EBVAE
from latent_actions.errors import InputError
from latent_actions.storage.files import PathLike


class SpaceEncoder:
    """Encodes the observations of one space as `collect` would have recorded them. Every wrapper uses it."""

    def __init__(self, encoder: EBVAE | PathLike, space: spaces.Space) -> None:
        self.encoder, self.space = as_encoder(encoder), space
        self.code_space = spaces.Box(-np.inf, np.inf, (self.encoder.latent_dim,), np.float32)
        # Refuses another shape now, rather than at the first reset.
        self.many(create_empty_array(space))

    def one(self, observation: Any) -> np.ndarray:
        empty: Any = create_empty_array(self.space)
        return self.many(concatenate(self.space, [observation], empty))[0]

    def many(self, observations: Any) -> np.ndarray:
        preprocessing = self.encoder.preprocessing
        if isinstance(self.space, spaces.Dict) and preprocessing.capture.keys:
            observations = preprocessing.from_source(observations, single=False)
        elif not isinstance(self.space, spaces.Box):
            singles = iterate(batch_space(self.space), observations)
            observations = np.array([spaces.flatten(self.space, observation) for observation in singles])
        return self.encoder.encode(observations)


class EncodeObservation(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Replaces each observation with its code.

    Args:
        encoder: A trained `EBVAE`, or the folder of a saved one. Only a folder lets `env.spec` be written as JSON.
    """

    # Specs record this path, so it must not follow the file.
    __module__ = "latent_actions.ebvae"

    def __init__(self, env: gym.Env, encoder: EBVAE | PathLike) -> None:
        recorded = os.fspath(encoder) if isinstance(encoder, os.PathLike) else encoder
        gym.utils.RecordConstructorArgs.__init__(self, encoder=recorded, _disable_deepcopy=True)
        gym.ObservationWrapper.__init__(self, env)
        self._codes = SpaceEncoder(encoder, env.observation_space)
        self.observation_space = self._codes.code_space

    def observation(self, observation: Any) -> np.ndarray:
        return self._codes.one(observation)


class VectorEncodeObservation(VectorWrapper):
    """`EncodeObservation` for a Gymnasium vector environment, in one batch and in every autoreset mode."""

    def __init__(self, env: VectorEnv, encoder: EBVAE | PathLike) -> None:
        super().__init__(env)
        self._codes = SpaceEncoder(encoder, env.single_observation_space)
        self.single_observation_space = self._codes.code_space
        self.observation_space = batch_space(self._codes.code_space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return self._codes.many(observations), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        if "final_obs" in infos:
            for copy in np.flatnonzero(infos["_final_obs"]):
                infos["final_obs"][copy] = self._codes.one(infos["final_obs"][copy])
        return self._codes.many(observations), rewards, terminated, truncated, infos

    def __del__(self) -> None:
        """Before Gymnasium 1.4, deleting a wrapper closed the environment inside it."""


def as_encoder(encoder: EBVAE | PathLike) -> EBVAE:
    if isinstance(encoder, str | os.PathLike):
        return EBVAE.load(encoder, device="cpu")
    if not isinstance(encoder, EBVAE):
        raise InputError(f"The encoder is a {type(encoder).__name__}; give a trained EBVAE or a saved one's folder.")
    return encoder
