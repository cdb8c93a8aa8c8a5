"""The transitions that the sprite model learns from, with what moves in them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from latent_actions.lapo.frames import Frames
from latent_actions.lapo.sprite.networks import SpriteNetworks
from latent_actions.training.trainer import in_batches

SPAN = 3
"""The foreground is found against frames this many steps away, by when a slow sprite has left its place."""
CLIP = np.arange(-1, 2)
BATCH, SURVEYED = 64, 1000


@dataclass
class Sample:
    """Some transitions, and the (N, 1, H, W) foreground of their current frames, as bytes."""

    frames: Frames
    rows: np.ndarray
    foregrounds: Tensor

    @classmethod
    def of(cls, networks: SpriteNetworks, frames: Frames, rows: np.ndarray) -> "Sample":
        offsets = np.arange(-SPAN, SPAN + 1) if networks.camera.axes.any() else SPAN * CLIP
        found = in_batches(lambda batch: as_bytes(networks.camera.foreground(frames.around(batch, offsets))), rows, 16)
        return cls(frames, rows, found)

    @property
    def indices(self) -> np.ndarray:
        return np.arange(len(self.rows))

    def current(self, batch: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.frames.around(self.rows[batch], CLIP[1:2])[:, 0], self.foregrounds[batch] / 255

    def clips(self, batch: np.ndarray) -> Tensor:
        return self.frames.around(self.rows[batch], CLIP)

    def map(self, function: Callable[[np.ndarray], Tensor], most: int | None = None) -> Tensor:
        return in_batches(function, self.indices[:most], BATCH)


def as_bytes(images: Tensor) -> Tensor:
    return (255 * images).round().byte()
