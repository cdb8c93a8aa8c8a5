"""A trained policy, and what stood between it and the environment."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecNormalize

from latent_actions.agents.actors import actor_in, preprocessing_of
from latent_actions.agents.checkpoints.archive import Archive
from latent_actions.agents.checkpoints.files import STATISTICS, CheckpointFiles
from latent_actions.agents.checkpoints.impala import impala_policy, is_state_dict
from latent_actions.agents.checkpoints.pickles import Spaces, read_statistics
from latent_actions.agents.checkpoints.playing import Playing
from latent_actions.agents.checkpoints.views import Wrappers
from latent_actions.envs.demonstrators import Demonstrator, same_shapes
from latent_actions.errors import InputError
from latent_actions.storage.files import reading

WITHOUT_STATISTICS = (
    f"save its statistics beside it as {STATISTICS[0]} or, if that had norm_obs=False, give the model from its "
    "algorithm's own `load`"
)


@dataclass(frozen=True)
class Checkpoint:
    """`evaluate` and `collect` give it the environment's own observations.

    Attributes:
        model: A policy, or an algorithm around one.
        statistics: Those by which its observations were normalised.
        lacks_statistics: Whether it was trained behind `VecNormalize`, and the statistics are gone.
        wrappers, frames: The Zoo's `env_wrapper` and `frame_stack`.
        vector_wrappers: Those of the Zoo's `vec_env_wrapper` that only the environment itself can apply.
        exploration_rate: A Q-learning policy's chance of a random action, unless it plays greedily.
        temperature: Above 0, it draws its actions from the softmax of its logits or Q-values over this.
    """

    model: BasePolicy | BaseAlgorithm
    statistics: VecNormalize | None = None
    lacks_statistics: bool = False
    wrappers: Wrappers = field(default_factory=list)
    frames: int = 1
    exploration_rate: float = 0.0
    name: str = "The model"
    vector_wrappers: tuple[str, ...] = ()
    temperature: float = 0.0

    @classmethod
    def read(cls, path: Path, device: torch.device) -> "Checkpoint":
        """From an archive, a Zoo folder or a state dict."""
        if is_state_dict(path):
            return cls(impala_policy(path, device), name=str(path))
        files = CheckpointFiles.at(path)
        archive = Archive(files.archive)
        policy = archive.policy(device)
        if actor_in(policy):
            return cls.of(policy)
        statistics, lacks = statistics_of(files, archive)
        with reading(files.archive):
            rate, name = float(archive.value("exploration_rate") or 0), str(files.archive)
            return cls(policy, statistics, lacks, files.wrappers, files.frames, rate, name, files.vector_wrappers)

    @classmethod
    def of(cls, model: BasePolicy | BaseAlgorithm) -> "Checkpoint":
        """A model in memory, with the statistics of the environment that it holds."""
        if preprocessing := preprocessing_of(model):
            return cls(model, frames=preprocessing.history)
        normaliser = model.get_vec_normalize_env() if isinstance(model, BaseAlgorithm) else None
        return cls(model, normaliser if normaliser and normaliser.norm_obs else None)

    @property
    def fits_an_algorithm(self) -> bool:
        """Whether Stable-Baselines3's own object can hold all that this knows of how it was trained."""
        return not (self.lacks_statistics or self.wrappers or self.vector_wrappers) and (
            self.frames == 1 or actor_in(self.model) is not None
        )

    @property
    def policy(self) -> BasePolicy:
        return self.model.policy if isinstance(self.model, BaseAlgorithm) else self.model

    @property
    def observation_space(self) -> spaces.Space:
        return self.model.observation_space

    @property
    def action_space(self) -> spaces.Space:
        return self.model.action_space

    @property
    def device(self) -> torch.device:
        return self.model.device

    def predict(self, observation: Any, *arguments: Any, **options: Any) -> tuple[np.ndarray, Any]:
        """The policy's own, after the statistics. Wrappers and stacks of frames are left to the caller."""
        seen = self.statistics_in_use(normalised=False)
        return self.model.predict(seen.normalize_obs(observation) if seen else observation, *arguments, **options)

    def statistics_in_use(self, normalised: bool) -> VecNormalize | None:
        """In an environment whose observations are `normalised` already, or are not."""
        if normalised:
            return None
        if self.lacks_statistics:
            raise InputError(f"{self.name} was trained behind VecNormalize; {WITHOUT_STATISTICS}.")
        return self.statistics

    def in_env(self, env: Any) -> Demonstrator:
        """As a demonstrator in the copies of this vector environment."""
        return Demonstrator(Playing(self, env).preferences)


@dataclass(frozen=True, kw_only=True)
class CheckpointDemonstrator(Demonstrator):
    """Its own `preferences` take what the policy does, as they know no environment."""

    checkpoint: Checkpoint = field(hash=False)

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "CheckpointDemonstrator":
        spaces = checkpoint.observation_space, checkpoint.action_space
        playing = cache(lambda: Playing(replace(checkpoint, wrappers=[], vector_wrappers=()), [Spaces(*spaces)]))
        return cls(
            lambda observations, infos: playing().preferences(observations, infos), *spaces, checkpoint=checkpoint
        )

    def in_env(self, env: Any) -> Demonstrator:
        return self.checkpoint.in_env(env)


def statistics_of(files: CheckpointFiles, archive: Archive) -> tuple[VecNormalize | None, bool]:
    """Those that belong to this archive, and `Checkpoint.lacks_statistics`."""
    with reading(archive.path):
        space = archive.space("observation_space")
        seen, original = archive.value("_last_obs"), archive.value("_last_original_obs")
    # Only VecNormalize makes an algorithm keep the original observation, unless it has a replay buffer.
    replays = "buffer_size" in archive.fields
    if seen is not None and original is None and not files.config:
        return None, False
    if files.statistics and (files.config.get("normalize") or not files.config):
        statistics = read_statistics(files.statistics)
        if files.config or same_shapes(statistics.observation_space, space) or not replays:
            return (statistics if statistics.norm_obs else None), False
    if files.config:
        return None, files.normalises_observations
    # Normalised images are no longer bytes.
    if original is None or space.dtype == np.uint8:
        return None, False
    return None, not replays or (_within(original, space) and not _within(seen, space))


def _within(batch: Any, space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Box) or np.shape(batch)[1:] != space.shape:
        return True
    return bool(((space.low <= batch) & (batch <= space.high)).all())
