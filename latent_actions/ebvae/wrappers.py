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
    """Encodes the observations of one space as `collect` would have recorded them. Every wrapper uses it.

    It keeps each copy's latest observations, for an encoder with a history. The first stands in for those before it.
    """

    def __init__(self, encoder: EBVAE | PathLike, space: spaces.Space) -> None:
        self.encoder, self.space = as_encoder(encoder), space
        self.code_space = spaces.Box(-np.inf, np.inf, (self.encoder.latent_dim,), np.float32)
        # Refuses another shape now, rather than at the first reset.
        self.reset(create_empty_array(space))

    def reset(self, observations: Any, mask: np.ndarray | None = None) -> np.ndarray:
        """The codes after all copies, or those in `mask`, have begun an episode."""
        fresh = np.repeat(self._recorded(observations)[:, None], self.encoder.preprocessing.history, 1)
        if mask is not None:
            fresh[~mask] = self._windows[~mask]
        self._windows: np.ndarray = fresh
        return self._encode(fresh)

    def step(self, observations: Any, starts: np.ndarray | None = None) -> np.ndarray:
        """The codes after a step, in which the copies in `starts` began an episode."""
        newest = self._recorded(observations)[:, None]
        if self._windows.shape[1] == 1:
            return self._encode(newest)
        self._windows = np.concatenate([self._windows[:, 1:], newest], 1)
        if starts is not None:
            self._windows[starts] = newest[starts]
        return self._encode(self._windows)

    def final(self, observation: Any, copy: int) -> np.ndarray:
        """The code of the last observation of a copy's episode. Ask before the `step` that begins its next."""
        window = self._recorded(self.batch_of(observation))[:, None]
        if self._windows.shape[1] > 1:
            window = np.concatenate([self._windows[None, copy, 1:], window], 1)
        return self._encode(window)[0]

    def batch_of(self, observation: Any) -> Any:
        empty: Any = create_empty_array(self.space)
        return concatenate(self.space, [observation], empty)

    def _encode(self, windows: np.ndarray) -> np.ndarray:
        return self.encoder.encode(windows if windows.shape[1] > 1 else windows[:, 0])

    def _recorded(self, observations: Any) -> np.ndarray:
        preprocessing = self.encoder.preprocessing
        if isinstance(self.space, spaces.Dict) and preprocessing.capture.keys:
            observations = preprocessing.from_source(observations, single=False)
        elif not isinstance(self.space, spaces.Box):
            singles = iterate(batch_space(self.space), observations)
            observations = np.array([spaces.flatten(self.space, observation) for observation in singles])
        return np.asarray(observations)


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

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._codes.reset(self._codes.batch_of(observation))[0], info

    def observation(self, observation: Any) -> np.ndarray:
        return self._codes.step(self._codes.batch_of(observation))[0]


class VectorEncodeObservation(VectorWrapper):
    """`EncodeObservation` for a Gymnasium vector environment, in one batch and in every autoreset mode."""

    def __init__(self, env: VectorEnv, encoder: EBVAE | PathLike) -> None:
        super().__init__(env)
        self._codes = SpaceEncoder(encoder, env.single_observation_space)
        self.single_observation_space = self._codes.code_space
        self.observation_space = batch_space(self._codes.code_space, env.num_envs)
        self._ended = np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask")
        observations, infos = self.env.reset(seed=seed, options=options)
        self._ended &= False if mask is None else ~mask
        return self._codes.reset(observations, mask), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        starts, self._ended = self._ended, np.logical_or(terminated, truncated)
        if "final_obs" in infos:  # The next episode has begun already.
            starts, self._ended = self._ended, np.zeros_like(self._ended)
            for copy in np.flatnonzero(infos["_final_obs"]):
                infos["final_obs"][copy] = self._codes.final(infos["final_obs"][copy], int(copy))
        return self._codes.step(observations, starts), rewards, terminated, truncated, infos

    def __del__(self) -> None:
        """Before Gymnasium 1.4, deleting a wrapper closed the environment inside it."""


def as_encoder(encoder: EBVAE | PathLike) -> EBVAE:
    if isinstance(encoder, str | os.PathLike):
        return EBVAE.load(encoder, device="cpu")
    if not isinstance(encoder, EBVAE):
        raise InputError(f"The encoder is a {type(encoder).__name__}; give a trained EBVAE or a saved one's folder.")
    return encoder
