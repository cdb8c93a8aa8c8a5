"""The residual network of IMPALA, which is Procgen's usual one."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from latent_actions.data import Preprocessing
from latent_actions.nn.trunks import Trunk


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)
        )

    def forward(self, images: Tensor) -> Tensor:
        return images + self.layers(images)


def impala_layers(shape: Sequence[int], widths: Sequence[int], size: int) -> nn.Sequential:
    """From (B, *shape) through three stages of these `widths` to (B, size)."""
    layers, (channels, rows, columns) = nn.Sequential(), shape
    for n_in, n_out in pairwise([channels, *widths]):
        layers.extend([nn.Conv2d(n_in, n_out, 3, padding=1), nn.MaxPool2d(3, 2, 1), Residual(n_out), Residual(n_out)])
    cells = -(-rows // 8) * -(-columns // 8)
    return layers.extend([nn.ReLU(), nn.Flatten(), nn.Linear(widths[-1] * cells, size), nn.ReLU()])


class ImpalaTrunk(Trunk):
    """Three stages of 16, 32 and 32 channels, times `scale`, each of which halves the image."""

    scale = 1

    def __init__(self, preprocessing: Preprocessing, n_frames: int, width: int | None = None) -> None:
        super().__init__(preprocessing, n_frames, width)
        channels, *sides = preprocessing.frame_shape
        widths = [width * self.scale for width in (16, 32, 32)]
        self.layers = impala_layers((n_frames * channels, *sides), widths, self.size)

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames.flatten(1, 2) - 0.5)


class WideImpalaTrunk(ImpalaTrunk):
    """As in the published LAPO."""

    scale = 4
