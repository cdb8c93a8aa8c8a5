"""Putting a network's inputs on a common scale."""

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions.data import Preprocessing
from latent_actions.training import doubles

CLIP = 20.0


class Standardise(nn.Module):
    """Zero mean and unit variance in each dimension. Constant dimensions become zero.

    Args:
        binary: Which dimensions are only centred, in turn, over and over. A rare category would otherwise be huge.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int, binary: np.ndarray | None = None) -> None:
        super().__init__()
        self.binary = np.resize(False if binary is None else binary, size)
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        deviation, mean = torch.std_mean(doubles(values), 0, correction=0)
        self.mean.copy_(mean.float())
        scaled = (deviation > 1e-7 * mean.abs() + 1e-30) & ~torch.as_tensor(self.binary, device=mean.device)
        self.scale.copy_(torch.where(scaled, deviation, 1).float())

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean).div_(self.scale).clamp(-CLIP, CLIP)


def squashed(values: Tensor) -> Tensor:
    """For standardised values. An impact can be many deviations out, and would otherwise decide a fit alone."""
    return 2 * (values / 2).asinh()


def cosine_basis(side: int, count: int) -> Tensor:
    """(side, count) what takes a row or column of pixels to its lowest spatial frequencies."""
    return (torch.pi * (torch.arange(side)[:, None] + 0.5) * torch.arange(count) / side).cos() / side


def floored_whitening(centred: Tensor, floor: float, least: float) -> tuple[Tensor, Tensor]:
    """(N, D) → a (D, D) whitening matrix, and the variances of its directions in rising order.

    A `floor` times the largest variance, and `least`, are added to each, so that noise is not blown up.
    """
    variances, vectors = torch.linalg.eigh(centred.T @ centred / len(centred))
    return vectors / (variances.clamp(min=0) + floor * variances[-1] + least).sqrt(), variances


def relative_to(frames: Tensor, current: int) -> Tensor:
    """The same frames with the `current` one subtracted from all the others, which are mostly just like it."""
    if frames.shape[1] == 1:
        return frames
    now = frames[:, current : current + 1]
    return torch.cat([frames[:, :current] - now, now, frames[:, current + 1 :] - now], 1)


class VectorInputs(nn.Module):
    """(B, frames, D) → (B, frames · D): the current frame and the others' differences from it, standardised."""

    def __init__(self, preprocessing: Preprocessing, n_frames: int) -> None:
        super().__init__()
        self.current, self.size = preprocessing.history - 1, n_frames * preprocessing.frame_shape[0]
        self.standardise = Standardise(self.size, preprocessing.columns.binary)

    def fit(self, frames: Tensor) -> None:
        self.standardise.fit(relative_to(frames, self.current).flatten(1))

    def forward(self, frames: Tensor) -> Tensor:
        return self.standardise(relative_to(frames, self.current).flatten(1))


def without_flags(state: Tensor) -> Tensor:
    """Zero the two-valued dimensions, unless all are. A flag would cut the states in two, with no neighbours across."""
    graded = state.new_tensor([len(column.unique()) > 2 for column in state.T])
    return state * graded if graded.any() else state
