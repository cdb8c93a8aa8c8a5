"""Plain equivalents of the operators that our networks use and torch cannot write as ONNX."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class PlainOperators(TorchFunctionMode):
    """Within it the equivalents are used, and shapes are plain numbers even while a graph is traced."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = EQUIVALENTS.get(function, function)(*arguments, **(options or {}))
        return torch.Size(map(int, result)) if isinstance(result, torch.Size) else result


@dataclass(frozen=True)
class Spectrum:
    """The whole transform of a real image, as ONNX has no complex numbers. It serves for convolutions alone."""

    real: Tensor
    imaginary: Tensor

    @classmethod
    def __torch_function__(cls, *_: Any) -> Any:
        """Having this lets it be given to `irfft2`."""
        return NotImplemented

    def conj(self) -> "Spectrum":
        return Spectrum(self.real, -self.imaginary)

    def __mul__(self, other: "Spectrum") -> "Spectrum":
        real = self.real * other.real - self.imaginary * other.imaginary
        return Spectrum(real, self.real * other.imaginary + self.imaginary * other.real)

    def transformed(self, size: Sequence[int], sign: int) -> "Spectrum":
        """The discrete Fourier transform of the last two axes, padded with zeros or cut to this `size`."""
        real, imaginary = self.real, self.imaginary
        for length in reversed(size):
            steps = np.arange(int(real.shape[-1]))[:, None]
            waves = (steps < length) * np.exp(sign * 2j * np.pi * steps * np.arange(length) / length)
            cosines, sines = (
                torch.tensor(part, dtype=real.dtype, device=real.device) for part in (waves.real, waves.imag)
            )
            real, imaginary = real @ cosines - imaginary @ sines, real @ sines + imaginary @ cosines
            real, imaginary = real.transpose(-1, -2), imaginary.transpose(-1, -2)
        return Spectrum(real, imaginary)


def _rfft2(images: Tensor, size: Sequence[int]) -> Spectrum:
    return Spectrum(images, torch.zeros_like(images)).transformed(size, -1)


def _irfft2(spectrum: Spectrum, size: Sequence[int]) -> Tensor:
    return spectrum.transformed(size, 1).real / math.prod(size)


def _cummin(values: Tensor, axis: int) -> SimpleNamespace:
    steps = torch.arange(int(values.shape[axis]), device=values.device)
    earlier = values.transpose(axis, -1)[..., None, :].masked_fill(steps > steps[:, None], math.inf)
    return SimpleNamespace(values=earlier.min(-1).values.transpose(axis, -1))


def _rot90(values: Tensor, turns: int, axes: Sequence[int]) -> Tensor:
    for _ in range(turns % 4):
        values = values.flip(axes[1]).transpose(axes[0], axes[1])
    return values


def _unfold(values: Tensor, axis: int, size: int, step: int) -> Tensor:
    """torch would write an operator for each window."""
    axis %= values.ndim
    starts = torch.arange(0, int(values.shape[axis]) - size + 1, step, device=values.device)
    indices = starts[:, None] + torch.arange(size, device=values.device)
    others = [other for other in range(values.ndim + 1) if other != axis + 1]
    windows = values.index_select(axis, indices.flatten()).unflatten(axis, (len(starts), size))
    return windows.permute(*others, axis + 1)


def _take_along_dim(values: Tensor, indices: Tensor, axis: int) -> Tensor:
    shape = [int(side) for side in values.shape]
    shape[axis] = int(indices.shape[axis])
    return values.gather(axis, indices.expand(shape))


EQUIVALENTS: dict[Any, Callable[..., Any]] = {
    torch.fft.rfft2: _rfft2,
    torch.fft.irfft2: _irfft2,
    Tensor.cummin: _cummin,
    Tensor.rot90: _rot90,
    Tensor.unfold: _unfold,
    Tensor.take_along_dim: _take_along_dim,
    Tensor.mT.__get__: lambda values: values.transpose(-1, -2),  # type: ignore[attr-defined]
}
