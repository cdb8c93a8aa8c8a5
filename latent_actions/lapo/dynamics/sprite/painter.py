"""The forward model around the player, and the free-form effect that it needs beside the displacement."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.lapo.dynamics.sprite.clips import CURRENT, Clips
from latent_actions.nn.layers import patches, zeroed

PATCH, WIDTH, EFFECT = 20, 32, 12
FOCUS = 5.0
"""Errors count less beyond about this many pixels from the player, where its actions rarely reach in a step."""


@dataclass(frozen=True)
class Scene:
    """What is known of the patch around the player's next position, but for the effect.

    Attributes:
        sprite, ground: (B, C, PATCH, PATCH) the current frame around the player, and around where it will be.
        offsets: (B, 3, 2) from the patch's centre: the sprite in `sprite`, its next position, and the one in `ground`.
    """

    sprite: Tensor
    ground: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, clips: Clips, position: Tensor, following: Tensor, scroll: Tensor) -> "Scene":
        sprite = clips.crop(CURRENT, position.round().long(), PATCH)
        ground = clips.crop(CURRENT, (following.round() - scroll.round()).long(), PATCH)
        return cls(sprite, ground, cls.offsets_of(position, following, scroll))

    @staticmethod
    def offsets_of(position: Tensor, following: Tensor, scroll: Tensor) -> Tensor:
        left = position + scroll.round() - following.round()
        return torch.stack([position - position.round(), following - following.round(), left], 1)


class Painter(nn.Module):
    """patch = layer · sprite + (1 - layer) · ground + paint, where an effect, such as a shot, sets the paint."""

    grid: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(12 * channels, WIDTH, 3, bias=False),
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(),
            nn.Conv2d(WIDTH, WIDTH, 2, 2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(WIDTH * 16, 96),
            nn.ReLU(),
            nn.Linear(96, 2 * EFFECT),
        )
        self.stem = nn.Conv2d(4 * (2 * channels + 1), WIDTH, 3, padding=1)
        self.conditions = nn.Sequential(nn.Linear(EFFECT + 4, 64), nn.ReLU())
        self.scale = zeroed(nn.Linear(64, WIDTH))
        self.sketch = nn.Linear(64, WIDTH * (PATCH // 2) ** 2)
        self.decoder = nn.Sequential(
            nn.ReLU(), nn.Conv2d(WIDTH, WIDTH, 1), nn.ReLU(), zeroed(nn.Conv2d(WIDTH, 4 * (channels + 1), 1))
        )
        steps = torch.arange(PATCH) - PATCH // 2.0
        self.register_buffer("grid", torch.stack(torch.meshgrid(steps, steps, indexing="ij")), persistent=False)

    def effect(self, scene: Scene, patch: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, EFFECT) mean and log-deviation of the effect that leads to `patch`."""
        images = torch.cat([2 * patch - 1, 4 * (patch - scene.sprite), 4 * (patch - scene.ground)], 1)
        mean, log_deviation = self.encoder(patches(images, 2)).chunk(2, 1)
        return mean, log_deviation - 2

    def forward(self, scene: Scene, effect: Tensor) -> Tensor:
        left = self._spot(scene.offsets[:, 2], 3.0)
        features = self.stem(patches(torch.cat([2 * scene.sprite - 1, 2 * scene.ground - 1, left], 1), 2))
        conditions = self.conditions(torch.cat([effect, 3 * scene.offsets[:, :2].flatten(1)], 1))
        sketch = self.sketch(conditions).view(-1, PATCH // 2, PATCH // 2, WIDTH).permute(0, 3, 1, 2)
        outputs = F.pixel_shuffle(self.decoder(features * (1 + self.scale(conditions)[..., None, None]) + sketch), 2)
        layer = (4 * outputs[:, :1] + 6 * self._spot(scene.offsets[:, 1], 3.0) - 3).sigmoid()
        return scene.ground.lerp(scene.sprite, layer) + outputs[:, 1:]

    def error(self, scene: Scene, effect: Tensor, patch: Tensor) -> Tensor:
        """(B,) the weighted sum of squared errors."""
        weights = 0.1 + self._spot(scene.offsets[:, 1], FOCUS)
        return (weights * (self(scene, effect) - patch).square()).mean(1).sum((1, 2))

    def _spot(self, centres: Tensor, radius: float) -> Tensor:
        return (-0.5 * ((self.grid - centres[..., None, None]) / radius).square().sum(1, keepdim=True)).exp()


def kl_divergence(mean: Tensor, log_deviation: Tensor) -> Tensor:
    """(B,) KL from a standard normal. Paying for it leaves the effect with what the scene cannot tell."""
    return (0.5 * (mean.square() + (2 * log_deviation).exp() - 1) - log_deviation).sum(1)
