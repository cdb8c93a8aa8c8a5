"""Observations and their environments, served as tensors. Nothing else of a recording gets in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.episode import as_observations, is_image
from latent_actions.ebvae.anchors import Label, as_labels, in_order
from latent_actions.errors import InputError
from latent_actions.nn.frames import to_tensor
from latent_actions.training import upload

HELD_OUT, BLOCKS = 0.1, 40


class Samples:
    """
    Attributes:
        labels: The distinct environments. `environments` holds each row's index in this list.
        pieces: The episode that each row comes from.
    """

    def __init__(self, observations: Any, environments: Any, device: torch.device) -> None:
        self.device = device
        if isinstance(observations, Trajectories):
            self._arrays = [episode.observations for episode in observations.episodes]
            if environments is None:
                environments = [episode.environment for episode in observations.episodes]
            if any(label is None for label in np.ravel(np.array(environments, object))):
                raise InputError(
                    "An episode does not say which environment it is from; record with --environments, "
                    "or pass environments= to Trajectories.from_episodes."
                )
            count, unit = len(self._arrays), "episodes"
            repeats: Any = [len(array) for array in self._arrays]
        else:
            self._arrays = [as_observations(observations)]
            count, unit, repeats = len(self._arrays[0]), "observations", 1
        if environments is None or not count:
            raise InputError("The observations or their environments are missing; give one label for each observation.")
        labels = as_labels([environments] * count if np.ndim(environments) == 0 else environments)
        if len(labels) != count:
            raise InputError(f"There are {count} {unit} and {len(labels)} environment labels; give one for each.")
        self.labels = in_order(labels)
        indices = {label: index for index, label in enumerate(self.labels)}
        self.environments = np.repeat([indices[label] for label in labels], repeats)
        self.rows = np.arange(len(self.environments))
        self.pieces = np.repeat(np.arange(count), repeats)
        capture = observations.capture if isinstance(observations, Trajectories) else None
        self.preprocessing = Preprocessing.for_observations(self._arrays[0].shape[1:], capture=capture)
        self._starts = np.cumsum([0, *map(len, self._arrays)])
        if not is_image(self.preprocessing.observation_shape):  # Images stay where they are, perhaps on disk.
            self._arrays = [np.concatenate(self._arrays)]
        self.batch_size = batch_size(self.preprocessing)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        """(B, D) or (B, C, H, W)."""
        if len(self._arrays) == 1:
            return as_inputs(self._arrays[0][rows], self.preprocessing, self.device)
        frames = [self._arrays[i][row - self._starts[i]] for i, row in zip(self.pieces[rows], rows, strict=True)]
        return as_inputs(np.stack(frames), self.preprocessing, self.device)

    def indices(self, rows: np.ndarray) -> Tensor:
        return upload(self.environments[rows], self.device)

    def renumber(self, labels: Sequence[Label]) -> None:
        """Count the environments as a model does."""
        self.environments = np.array([index_of(label, labels) for label in self.labels])[self.environments]
        self.labels = list(labels)

    def split(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Training and held-out rows. Each environment gives up whole episodes or, if it has few, blocks."""
        held_out = np.zeros(len(self.rows), bool)
        for index in range(len(self.labels)):
            rows = self.rows[self.environments == index]
            units = self.pieces[rows]
            if len(np.unique(units)) < 1 / HELD_OUT:
                units = np.arange(len(rows)) * BLOCKS // len(rows)
            distinct = rng.permutation(np.unique(units))
            held_out[rows] = np.isin(units, distinct[: round(HELD_OUT * len(distinct))])
        return self.rows[~held_out], self.rows[held_out]


def index_of(label: Label, labels: Sequence[Label]) -> int:
    if label not in labels:
        raise InputError(f"The encoder has no prior for the environment {label!r}; call add_environment first.")
    return labels.index(label)


def as_inputs(observations: np.ndarray, preprocessing: Preprocessing, device: torch.device) -> Tensor:
    return to_tensor(observations[:, None], preprocessing, device)[:, 0]


def batch_size(preprocessing: Preprocessing) -> int:
    """How many observations to evaluate at once."""
    return 4096 if preprocessing.image_size is None else 256
