"""Observations and their environments, served as tensors. Nothing else of a recording gets in."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.episode import Episode, as_observations, is_image
from latent_actions.ebvae.anchors import Label, as_labels, in_order
from latent_actions.errors import InputError
from latent_actions.nn.frames import to_tensor
from latent_actions.training import upload

HELD_OUT, BLOCKS = 0.1, 40
FEWEST_OBSERVATIONS = 32


class Samples:
    """A row is `history` consecutive observations, so an episode's first few have none of their own.

    Attributes:
        labels: The distinct environments. `environments` holds each row's index in this list.
        pieces: The episode that each row comes from.
    """

    def __init__(
        self, observations: Any, environments: Any, device: torch.device, history: int = 1, label: str = "environment"
    ) -> None:
        self.device, self.history = device, history
        if isinstance(observations, Trajectories):
            self._arrays = [episode.observations for episode in observations.episodes]
            if environments is None:
                environments = [environment_of(episode, label) for episode in observations.episodes]
            if any(label is None for label in np.ravel(np.array(environments, object))):
                raise InputError(
                    "An episode does not say which environment it is from; record with --environments or --shift, "
                    "pass environments= to Trajectories.from_episodes, or choose another environments_from."
                )
            count, unit = len(self._arrays), "episodes"
            lengths = np.array([len(array) for array in self._arrays])
        else:
            self._arrays = [as_observations(unstacked(observations, history))]
            count, unit = len(self._arrays[0]) // history, "observations"
            lengths = np.full(count, history)
        repeats = (lengths - history + 1).clip(0)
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
        self.preprocessing = Preprocessing.for_observations(self._arrays[0].shape[1:], history, capture)
        self._offsets = self.rows - (repeats.cumsum() - repeats)[self.pieces]
        self._firsts = self._offsets + (lengths.cumsum() - lengths)[self.pieces]
        if not is_image(self.preprocessing.observation_shape):  # Images stay where they are, perhaps on disk.
            self._arrays = [np.concatenate(self._arrays)]
        self.batch_size = batch_size(self.preprocessing)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        """(B, history · D) or (B, history · C, H, W)."""
        if len(self._arrays) == 1:
            stacks = self._arrays[0][self._firsts[rows, None] + np.arange(self.history)]
        else:
            places = zip(self.pieces[rows], self._offsets[rows], strict=True)
            stacks = np.stack([self._arrays[piece][start : start + self.history] for piece, start in places])
        return as_inputs(stacks, self.preprocessing, self.device)

    def counted(self) -> "Samples":
        """Refuse an environment with too few rows to hold some out."""
        counts = np.bincount(self.environments, minlength=len(self.labels))
        if counts.min() < FEWEST_OBSERVATIONS:
            full = f" with a history of {self.history}" * (self.history > 1)
            raise InputError(
                f"The environment {self.labels[counts.argmin()]!r} has {counts.min()} observations{full}; "
                f"record at least {FEWEST_OBSERVATIONS} in each."
            )
        return self

    def indices(self, rows: np.ndarray) -> Tensor:
        return upload(self.environments[rows], self.device)

    def renumber(self, labels: Sequence[Label]) -> None:
        """Count the environments as a model does."""
        self.environments = np.array([index_of(label, labels) for label in self.labels])[self.environments]
        self.labels = list(labels)

    def units(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """An environment's rows, and the independent part that each is in: its episode or, among few, its block."""
        rows = self.rows[self.environments == index]
        few = len(np.unique(self.pieces[rows])) < 1 / HELD_OUT
        return rows, np.arange(len(rows)) * BLOCKS // len(rows) if few else self.pieces[rows]

    def split(self, rng: np.random.Generator, share: float = HELD_OUT) -> tuple[np.ndarray, np.ndarray]:
        """Training and held-out rows. Each environment gives up whole `units`."""
        held_out = np.zeros(len(self.rows), bool)
        for index in range(len(self.labels)):
            rows, units = self.units(index)
            distinct = rng.permutation(np.unique(units))
            held_out[rows] = np.isin(units, distinct[: round(share * len(distinct))])
        return self.rows[~held_out], self.rows[held_out]


def environment_of(episode: Episode, label: str) -> Label | None:
    """`label` is a value of the setting `environments_from`."""
    if label != "folder":
        return getattr(episode, label)
    parts = PurePosixPath(episode.source or "").parts
    return parts[0] if len(parts) > 1 else None


def unstacked(stacks: Any, history: int) -> Any:
    """(N, history, ...) → (N · history, ...). With a history of 1 there is no such axis."""
    if history == 1:
        return stacks
    if np.ndim(stacks) < 3 or np.shape(stacks)[1] != history:
        raise InputError(
            f"A code is made from {history} consecutive observations, and these have shape {np.shape(stacks)}; give "
            f"them as (N, {history}, ...) with the oldest first, or use encode_episodes or EncodeObservation."
        )
    return np.reshape(stacks, (-1, *np.shape(stacks)[2:]))


def index_of(label: Label, labels: Sequence[Label]) -> int:
    if label not in labels:
        raise InputError(f"The encoder has no prior for the environment {label!r}; call add_environment first.")
    return labels.index(label)


def as_inputs(stacks: np.ndarray, preprocessing: Preprocessing, device: torch.device) -> Tensor:
    """From (B, history, *observation_shape)."""
    return to_tensor(stacks, preprocessing, device).flatten(1, 2)


def batch_size(preprocessing: Preprocessing) -> int:
    """How many observations to evaluate at once."""
    return 4096 if preprocessing.image_size is None else 256
