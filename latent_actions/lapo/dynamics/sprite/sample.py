"""The transitions that the sprite model learns from, with what moves in them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from latent_actions.lapo.dynamics.sprite.clips import OFFSETS, Clips
from latent_actions.lapo.dynamics.sprite.networks import SpriteNetworks
from latent_actions.nn.frames import Frames
from latent_actions.training import in_batches

SPAN = 3
"""The foreground is found against frames this many steps away, by when a slow sprite has left its place."""
BATCH, SURVEYED = 64, 1000
RUN = 4


@dataclass
class Sample:
    """Some transitions, and the (N, 1, H, W) foreground of their current frames, as bytes."""

    frames: Frames
    rows: np.ndarray
    foregrounds: Tensor

    @classmethod
    def of(cls, networks: SpriteNetworks, frames: Frames, rows: np.ndarray) -> "Sample":
        camera = networks.camera
        offsets = np.arange(-SPAN, SPAN + 1) if camera.axes.any() else SPAN * OFFSETS
        found = in_batches(lambda batch: as_bytes(camera.foreground(Clips.read(frames, batch, offsets))), rows, 16)
        return cls(frames, rows, found)

    @property
    def indices(self) -> np.ndarray:
        return np.arange(len(self.rows))

    def pairs(self) -> np.ndarray:
        """(N, 2) each index, with that of the step after or before it or, if the sample has neither, with itself."""
        following = self.frames.windows.neighbours(self.rows, np.array([1]))[:, 0]
        linked = np.append(following[:-1] == self.rows[1:], False)
        return np.column_stack([self.indices, self.indices + np.where(linked, 1, -1 * np.roll(linked, 1))])

    def current(self, batch: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.frames.around(self.rows[batch], OFFSETS[1:2])[:, 0], self.foregrounds[batch] / 255

    def clips(self, batch: np.ndarray) -> Clips:
        return Clips.read(self.frames, self.rows[batch])

    def map(self, function: Callable[[np.ndarray], Tensor], most: int | None = None) -> Tensor:
        return in_batches(function, self.indices[:most], BATCH)


def as_bytes(images: Tensor) -> Tensor:
    return (255 * images).round().byte()
