"""The interface of a description of change."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions.nn.frames import Frames


class Describer(nn.Module, ABC):
    """From (B, *frame_shape) frames before and after a step to (B, sum(sizes)) numbers.

    Attributes:
        sizes: Of the groups of numbers. Those of a group are on one scale.
        weights: How much each number counts in finding the codes.
    """

    inertial: ClassVar[bool]
    """Whether a change tends to follow from the one before, whatever the action."""
    weights: Tensor

    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.sizes = tuple(filter(None, sizes))
        self.register_buffer("weights", torch.zeros(sum(sizes)))

    @abstractmethod
    def forward(self, before: Tensor, after: Tensor) -> Tensor: ...

    def fit(self, frames: Frames, rng: np.random.Generator) -> None:
        """Learn from these recordings whatever the description needs."""

    def around(self, frames: Frames, rows: np.ndarray, steps: int) -> Tensor:
        """(B, steps, ·) from the transition before each row's own. Rows in a run share their work."""
        distinct, indices = frames.distinct(rows, np.arange(-1, steps))
        pairs, places = (len(distinct) * indices[:, :-1] + indices[:, 1:]).unique(return_inverse=True)
        return self(distinct[pairs // len(distinct)], distinct[pairs % len(distinct)])[places]
