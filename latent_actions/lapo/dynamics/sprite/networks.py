"""The parts of the sprite model, and what they make of a clip together."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from latent_actions.lapo.dynamics.sprite.camera import Camera
from latent_actions.lapo.dynamics.sprite.clips import CURRENT, Clips
from latent_actions.lapo.dynamics.sprite.codes import Codes
from latent_actions.lapo.dynamics.sprite.detector import Detector, link
from latent_actions.lapo.dynamics.sprite.locator import Locator
from latent_actions.lapo.dynamics.sprite.painter import Painter
from latent_actions.lapo.dynamics.sprite.pushes import Pushes


@dataclass(frozen=True)
class Tracks:
    """
    Attributes:
        positions: (layers, B, T, 2) on the screen: the player's, then those of any rival for that role.
        scrolls: (B, T - 1, 2).
    """

    positions: Tensor
    scrolls: Tensor

    @property
    def displacements(self) -> Tensor:
        """(layers, B, T - 1, 2) through the scene."""
        return self.positions.diff(dim=2) - self.scrolls


class SpriteNetworks(nn.Module):
    """
    Attributes:
        layers: (2,) which of the detector's candidates are the player and its rival; -1 for none.
    """

    layers: Tensor

    def __init__(self, frame_shape: tuple[int, ...], n_codes: int) -> None:
        super().__init__()
        self.camera, self.detector = Camera(), Detector(frame_shape)
        self.pushes, self.painter, self.codes = Pushes(), Painter(frame_shape[0]), Codes(n_codes)
        self.player, self.rival = Locator(frame_shape[0]), Locator(frame_shape[0])
        self.register_buffer("layers", torch.tensor([0, -1]))

    @property
    def locators(self) -> tuple[Locator, Locator]:
        return self.player, self.rival

    @torch.no_grad()
    def detect(self, clips: Clips) -> Tensor:
        """(layers, B, T, 2) roughly where each layer is."""
        logits = self.detector(clips.frames)
        return torch.stack([link(logits[:, n], clips.indices, CURRENT) for n in self.layers.tolist() if n >= 0])

    @torch.no_grad()
    def track(self, clips: Clips, *, rival: bool = True) -> Tracks:
        layers = zip(self.locators[: 1 + rival], self.detect(clips), strict=False)
        positions = [locator.follow(clips, near) for locator, near in layers]
        return Tracks(torch.stack(positions), self.camera(clips))
