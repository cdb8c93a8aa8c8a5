"""Plain forward dynamics networks: from (B, history, ...) frames and (B, M, L) latents to (B, M, n) changes."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Preprocessing
from latent_actions.nn.inputs import VectorInputs
from latent_actions.nn.layers import mlp, patches


class VectorDynamics(nn.Module):
    def __init__(self, preprocessing: Preprocessing, latent_size: int, n_change: int, width: int) -> None:
        super().__init__()
        self.inputs = VectorInputs(preprocessing, preprocessing.history)
        self.layers = mlp(self.inputs.size + latent_size, width, n_change)

    def forward(self, past: Tensor, latents: Tensor) -> Tensor:
        state = self.inputs(past)[:, None].expand(-1, latents.shape[1], -1)
        return self.layers(torch.cat([state, latents], 2))


class ImageDynamics(nn.Module):
    """The latent scales and shifts the frame's features, which are decoded to the change."""

    WIDTH = 48

    def __init__(self, preprocessing: Preprocessing, latent_size: int, future: int) -> None:
        super().__init__()
        channels = 16 * preprocessing.frame_shape[0]
        self.encoder = nn.Sequential(nn.Conv2d(channels * preprocessing.history, self.WIDTH, 3, padding=1), nn.SiLU())
        self.modulation = nn.Linear(latent_size, 2 * self.WIDTH)
        self.decoder = nn.Sequential(
            nn.Conv2d(self.WIDTH, self.WIDTH, 3, padding=1), nn.SiLU(), nn.Conv2d(self.WIDTH, channels * future, 1)
        )

    def forward(self, past: Tensor, latents: Tensor) -> Tensor:
        features = self.encoder(patches(2 * past.flatten(1, 2) - 1, 4))[:, None]
        scale, shift = self.modulation(latents)[..., None, None].chunk(2, 2)
        change = F.pixel_shuffle(self.decoder((features * (1 + scale) + shift).flatten(0, 1)), 4)
        return change.reshape(*latents.shape[:2], -1)
