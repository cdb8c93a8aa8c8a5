"""Trunks that turn a few frames into features, for policies and for free-form inverse models."""

from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.fft import irfft2, rfft2
from torch.nn import functional as F

from latent_actions.data.preprocessing import Preprocessing
from latent_actions.nn.frames import VectorInputs, relative_to

Layer = TypeVar("Layer", bound=nn.Module)


def mlp(n_in: int, width: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(n_in, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, n_out))


def zeroed(layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def normalised_convolution(n_in: int, n_out: int, size: int, stride: int = 1, padding: int = 0) -> list[nn.Module]:
    return [nn.Conv2d(n_in, n_out, size, stride, padding, bias=False), nn.BatchNorm2d(n_out), nn.ReLU(True)]


def convolutions(images: Tensor, layers: Iterable[Any]) -> Tensor:
    """What `layers`, some `normalised_convolution`s in a row, compute."""
    layers = list(layers)
    for convolution, norm in zip(layers[::3], layers[1::3], strict=True):
        images = convolve(images, convolution.weight, norm, convolution.stride, convolution.padding)
    return images


def convolve(images: Tensor, weight: Tensor, norm: Any, stride: Any = 1, padding: Any = 0) -> Tensor:
    """A convolution, then the batch normalisation `norm`, then a ReLU. Once trained, `norm` is folded into it."""
    if norm.training:
        return norm(F.conv2d(images, weight, None, stride, padding)).relu_()
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    bias = norm.bias - gain * norm.running_mean
    return F.conv2d(images, weight * gain[:, None, None, None], bias, stride, padding).relu_()


def patches(images: Tensor, size: int) -> Tensor:
    """Fold each size × size block into channels. A CPU convolves that far faster than three wide channels."""
    return F.pixel_unshuffle(images, size).contiguous(memory_format=torch.channels_last)


class Trunk(nn.Module):
    """(B, frames, *frame_shape) → (B, size)."""

    size: int
    sharpness = 1.0
    """The power to which a policy's fitted probabilities, and its decoder's counts, are raised."""

    def fit(self, frames: Tensor) -> None:
        """Take any statistics of the inputs from typical ones."""


class VectorTrunk(Trunk):
    size = 128

    def __init__(self, preprocessing: Preprocessing, n_frames: int) -> None:
        super().__init__()
        self.inputs = VectorInputs(preprocessing, n_frames)
        self.layers = nn.Sequential(*mlp(self.inputs.size, self.size, self.size), nn.SiLU())

    def fit(self, frames: Tensor) -> None:
        self.inputs.fit(frames)

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(self.inputs(frames))


class CentredTrunk(Trunk):
    """Attends to one spot of the image and describes the scene as seen from there, in more detail nearby.

    What an agent should do mostly depends on where things are relative to it. The spot is learned with the rest.
    """

    size = 256
    WIDTH, CHANNELS, NEAR = 32, 8, 7

    def __init__(self, preprocessing: Preprocessing, n_frames: int) -> None:
        super().__init__()
        channels, height, width = preprocessing.frame_shape
        self.current = preprocessing.history - 1
        # Room for every offset between two cells, in a multiple of the coarsest pooling.
        self.canvas = [max(16, -(-side // 8) * 4) for side in (height, width)]
        self.cells = nn.Sequential(
            *normalised_convolution(16 * n_frames * channels, self.WIDTH, 2, padding=1),
            *normalised_convolution(self.WIDTH, self.WIDTH, 2),
            nn.Conv2d(self.WIDTH, 1 + self.CHANNELS, 1),
        )
        n_views = self.CHANNELS * (2 * self.NEAR**2 + self.canvas[0] * self.canvas[1] // 16)
        self.summary = nn.Sequential(
            nn.Linear(n_views, self.size, bias=False),
            nn.BatchNorm1d(self.size),
            nn.ReLU(),
            nn.Linear(self.size, self.size),
            nn.ReLU(),
        )

    def forward(self, frames: Tensor) -> Tensor:
        cells = self.cells(patches(relative_to(2 * frames - 1, self.current).flatten(1, 2), 4)).contiguous()
        attention = (3 * cells[:, :1]).flatten(2).softmax(2).view_as(cells[:, :1])
        # Cross-correlating with the attention moves the attended cell to the origin, differentiably.
        centred = irfft2(rfft2(cells[:, 1:], self.canvas) * rfft2(attention, self.canvas).conj(), self.canvas)
        centred = centred.roll([side // 2 for side in self.canvas], (2, 3))
        views = [F.avg_pool2d(centred, 4), F.avg_pool2d(self._crop(centred, 2), 2), self._crop(centred, 1)]
        return self.summary(torch.cat([view.flatten(1) for view in views], 1))

    def _crop(self, centred: Tensor, zoom: int) -> Tensor:
        span = zoom * self.NEAR
        top, left = (side // 2 - span // 2 for side in self.canvas)
        return centred[:, :, top : top + span, left : left + span]


def trunk_for(preprocessing: Preprocessing, n_frames: int) -> Trunk:
    return (VectorTrunk if preprocessing.image_size is None else CentredTrunk)(preprocessing, n_frames)
