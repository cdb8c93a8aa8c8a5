"""What the supervised parts learn from."""

import warnings
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional as F

from latent_actions.data import Trajectories
from latent_actions.data.trajectories import labels_of, places_in, some_episodes
from latent_actions.nn.frames import Frames
from latent_actions.spaces import ActionSpec, action_spec

VALIDATE_EVERY = 5


@dataclass(frozen=True)
class Labels:
    """The `rows` of `data` whose action is known, and those `actions` in their stored form."""

    data: Trajectories
    rows: np.ndarray
    actions: Tensor
    spec: ActionSpec

    @classmethod
    def of(cls, data: Trajectories, action_space: spaces.Space | None, device: torch.device) -> "Labels":
        rows, known, space = labels_of(data, action_space)
        return cls(data, rows, torch.as_tensor(known, device=device), action_spec(space))

    def __getitem__(self, chosen: np.ndarray) -> "Labels":
        return replace(self, rows=self.rows[chosen], actions=self.actions[chosen])

    def split(self) -> tuple["Labels", "Labels"]:
        """Four fifths, and the fifth that stage 1 leaves out so that a score can be measured on it."""
        held_out = left_out_of_stage_1(len(self.rows))
        return self[~held_out], self[held_out]

    def are_of(self, videos: Trajectories) -> bool:
        """Whether they label these very recordings, so that their `rows` are the same there."""
        return len(videos) == len(self.data) and places_in(videos, self.data) is not None

    def within(self, videos: Trajectories) -> "Labels | None":
        """Those in the episodes of `videos`, by their rows there, if these are among the labelled recordings."""
        if (places := places_in(videos, self.data)) is None:
            return None
        inside = np.isin(np.arange(len(self.data.episodes)), places).repeat(list(map(len, self.data.episodes)))
        kept = self[inside[self.rows]]
        return replace(kept, data=some_episodes(self.data, places), rows=(inside.cumsum() - 1)[kept.rows])

    def warn_of_doubts(self) -> None:
        if doubt := self.spec.doubt(self.actions.cpu().numpy()):
            warnings.warn(doubt, stacklevel=3)


def left_out_of_stage_1(count: int) -> np.ndarray:
    """A mask over so many labels."""
    return np.arange(count) % VALIDATE_EVERY == VALIDATE_EVERY - 1


class Outputs(Protocol):
    """What a policy predicts. Real actions and categorical codes have an `ActionSpec`."""

    @property
    def size(self) -> int: ...

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor: ...

    def scores(self, outputs: Tensor, actions: Tensor) -> dict[str, Tensor]: ...


@dataclass(frozen=True)
class LatentVectors:
    """A vector latent is regressed."""

    size: int

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return F.mse_loss(outputs, actions)

    def scores(self, outputs: Tensor, actions: Tensor) -> dict[str, Tensor]:
        return {}


@dataclass(frozen=True)
class Demonstrations:
    """In these `rows` of `frames`, the demonstrator took these `actions`, which may be latent or inferred."""

    frames: Frames
    rows: np.ndarray
    actions: Tensor
    outputs: Outputs


def one_of(count: int) -> ActionSpec:
    """For codes and other classes."""
    return action_spec(spaces.Discrete(count))
