"""Small layers, and fast ways to run them on a CPU."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Layer = TypeVar("Layer", bound=nn.Module)


def mlp(n_in: int, width: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(n_in, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, n_out))


def zeroed(layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


@contextmanager
def without_gradients(parameters: Iterable[nn.Parameter]) -> Iterator[None]:
    """What is computed inside gives these no gradient, so the optimiser passes them over."""
    trainable = [parameter for parameter in parameters if parameter.requires_grad]
    for parameter in trainable:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in trainable:
            parameter.requires_grad_(True)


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
