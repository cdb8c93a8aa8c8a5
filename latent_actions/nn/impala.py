"""The residual network of IMPALA, which is Procgen's usual one."""

from itertools import pairwise

from torch import Tensor, nn

from latent_actions.data.preprocessing import Preprocessing
from latent_actions.nn.layers import Trunk


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)
        )

    def forward(self, images: Tensor) -> Tensor:
        return images + self.layers(images)


class ImpalaTrunk(Trunk):
    """Three stages of 16, 32 and 32 channels, times `scale`, each of which halves the image."""

    size = 256

    def __init__(self, preprocessing: Preprocessing, n_frames: int, scale: int = 1) -> None:
        super().__init__()
        channels, height, width = preprocessing.frame_shape
        widths = [n_frames * channels, 16 * scale, 32 * scale, 32 * scale]
        self.layers = nn.Sequential()
        for n_in, n_out in pairwise(widths):
            self.layers.extend(
                [nn.Conv2d(n_in, n_out, 3, padding=1), nn.MaxPool2d(3, 2, 1), Residual(n_out), Residual(n_out)]
            )
        cells = -(-height // 8) * -(-width // 8)
        self.layers.extend([nn.ReLU(), nn.Flatten(), nn.Linear(widths[-1] * cells, self.size), nn.ReLU()])

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames.flatten(1, 2) - 0.5)
