"""Stage 1 at the sizes and schedule of the published LAPO, which needs a GPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Preprocessing
from latent_actions.lapo.dynamics.free_form.vq_vae import Quantiser, VQVAEModel
from latent_actions.lapo.settings import Settings
from latent_actions.nn.impala import Residual, WideImpalaTrunk
from latent_actions.nn.layers import normalised_convolution
from latent_actions.nn.trunks import Trunk
from latent_actions.training import Schedule

LATENT_SIZE, BASE = 128, 24


class UNet(nn.Module):
    """The change that a latent causes. The latent enters beside the frames, and again at the bottom."""

    def __init__(self, preprocessing: Preprocessing, history: int, future: int) -> None:
        super().__init__()
        channels, widths = preprocessing.frame_shape[0], [BASE * 2**level for level in range(5)]
        inputs, bottom = [history * channels + LATENT_SIZE, *widths[:-1]], 2 * widths[-1]
        self.down = nn.ModuleList(
            nn.Sequential(*normalised_convolution(n_in, n_out, 3, padding=1), Residual(n_out))
            for n_in, n_out in zip(inputs, widths, strict=True)
        )
        self.bottom = nn.Sequential(
            nn.Conv2d(widths[-1] + LATENT_SIZE, bottom, 1), nn.ReLU(), nn.Conv2d(bottom, bottom, 1), nn.ReLU()
        )
        self.up = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(3 * width, width, 1), nn.ReLU(), *normalised_convolution(width, width, 3, padding=1)
            )
            for width in reversed(widths)
        )
        self.head = nn.Conv2d(BASE, future * channels, 1)

    def forward(self, past: Tensor, latents: Tensor) -> Tensor:
        images, planes = (past - 0.5).flatten(1, 2).repeat_interleave(latents.shape[1], 0), latents.flatten(0, 1)

        def with_latent(hidden: Tensor) -> Tensor:
            return torch.cat([hidden, planes[..., None, None].expand(-1, -1, *hidden.shape[2:])], 1)

        hidden, skipped = with_latent(images), []
        for block in self.down:
            skipped.append(block(hidden))
            hidden = F.max_pool2d(skipped[-1], 2, ceil_mode=True)
        hidden = self.bottom(with_latent(hidden))
        for block, skip in zip(self.up, reversed(skipped), strict=True):
            hidden = block(torch.cat([F.interpolate(hidden, skip.shape[2:]), skip], 1))
        return self.head(hidden).reshape(*latents.shape[:2], -1)


class PublishedModel(VQVAEModel):
    """A three-frame IMPALA, four times as wide as usual, as inverse dynamics model, and a U-Net as forward one."""

    backbone, needs = "published", "images"
    least_history, most_restarts = 2, 1
    image_schedule = Schedule(50_000, 128, 3e-4)

    @classmethod
    def suits(cls, preprocessing: Preprocessing, settings: Settings) -> bool:
        return preprocessing.image_size is not None

    @classmethod
    def latent_size_for(cls, settings: Settings) -> int:
        return LATENT_SIZE

    def _trunk_class(self) -> type[Trunk]:
        return WideImpalaTrunk

    def _networks(self) -> tuple[nn.Linear, nn.Module]:
        dynamics = UNet(self.preprocessing, self.history, self.settings.future)
        return nn.Linear(self.trunk.size, LATENT_SIZE), dynamics

    def _quantiser(self) -> Quantiser:
        return Quantiser(LATENT_SIZE, codebooks=2, n_codes=64, slots=4, decay=0.999)
