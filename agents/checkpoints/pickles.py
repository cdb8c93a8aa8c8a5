"""Spaces and statistics from pickles of any age, without the libraries that wrote them and without running code."""

import io
import pickle
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from latent_actions.agents.checkpoints.known import model_part, plain_builders, restored
from latent_actions.errors import InputError
from latent_actions.storage.files import reading


class Record:
    """Stands in for any pickled object, and has its attributes."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


class _RecordUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        return plain_builders().get((module, name)) or type(name, (Record,), {"__module__": module})


def unpickled(content: bytes) -> Any:
    """Plain data and arrays as they were, and a `Record` for all else."""
    return _RecordUnpickler(io.BytesIO(content)).load()


def as_space(record: Any) -> spaces.Space:
    """From the record of a space of Gym's or Gymnasium's, or of a subclass of one."""
    if hasattr(record, "low"):
        return spaces.Box(record.low, record.high, dtype=record.dtype)
    if hasattr(record, "nvec"):
        return spaces.MultiDiscrete(record.nvec, record.dtype, start=getattr(record, "start", None))
    if isinstance(getattr(record, "spaces", None), dict):
        return spaces.Dict([(key, as_space(part)) for key, part in record.spaces.items()])
    if not hasattr(record, "n"):
        raise InputError(f"The checkpoint has a {type(record).__name__} space, which Stable-Baselines3 does not take.")
    if getattr(record, "_shape", None) or getattr(record, "shape", None):
        return spaces.MultiBinary(record.n)
    return spaces.Discrete(record.n, start=getattr(record, "start", 0))


class Spaces(gym.Env):
    """Stands in for an environment where only its spaces are needed."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space


def read_statistics(path: Path) -> VecNormalize:
    """What `VecNormalize.save` wrote, frozen. A subclass may normalise otherwise, so it has to be trusted."""
    with reading(path):
        saved = unpickled(content := path.read_bytes())
        if model_part(type(saved).__module__, type(saved).__name__, str(path)) is not VecNormalize:
            statistics = restored(content, str(path))
            statistics.class_attributes, statistics.training = {}, False
            return statistics
        env = Spaces(as_space(saved.observation_space), as_space(saved.action_space))
        statistics = VecNormalize(DummyVecEnv([lambda: env]), training=False, norm_obs=False, norm_reward=False)
        if saved.norm_obs:
            keyed = isinstance(saved.obs_rms, dict)
            moments: Any = {k: _moments(v) for k, v in saved.obs_rms.items()} if keyed else _moments(saved.obs_rms)
            statistics.obs_rms = moments
            statistics.norm_obs, statistics.norm_obs_keys = True, list(saved.obs_rms) if keyed else None
            statistics.clip_obs, statistics.epsilon = saved.clip_obs, saved.epsilon
    return statistics


def _moments(record: Any) -> RunningMeanStd:
    moments = RunningMeanStd()
    moments.mean, moments.var, moments.count = record.mean, record.var, record.count
    return moments
