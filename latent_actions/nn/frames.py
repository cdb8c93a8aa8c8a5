"""Observations as tensors: (batch, frames, D) for vectors, and (batch, frames, C, H, W) in 0–1 for images."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Trajectories
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.data.windows import Windows
from latent_actions.errors import InputError
from latent_actions.training.trainer import sample_rows
from latent_actions.training.transfers import upload

CLIP = 20.0
MOST_VALUES = 2**25


def to_tensor(frames: np.ndarray, preprocessing: Preprocessing, device: torch.device) -> Tensor:
    """From (batch, frames, *observation_shape) as the data holds it."""
    tensor = upload(frames, device)
    if preprocessing.image_size is None:
        return tensor.flatten(2)
    # Large frames are shrunk a few at a time, as their floats could fill the memory.
    parts = tensor.split(max(1, MOST_VALUES // math.prod(tensor.shape[1:])))
    images = [resize(p.to(torch.float32, copy=True).div_(255).permute(0, 1, 4, 2, 3), preprocessing) for p in parts]
    return images[0] if len(images) == 1 else torch.cat(images)


def resize(images: Tensor, preprocessing: Preprocessing) -> Tensor:
    if images.shape[-2:] == preprocessing.image_size:
        return images
    return F.interpolate(images.flatten(0, 1), preprocessing.image_size, mode="area").unflatten(0, images.shape[:2])


class Frames:
    """The windows of a dataset, served as tensors on a device. It knows nothing of actions or rewards."""

    def __init__(self, data: Trajectories, preprocessing: Preprocessing, device: torch.device, future: int = 1) -> None:
        preprocessing.require_shape(data.observation_shape, "This data")
        self.preprocessing, self.device = preprocessing, device
        self.windows = Windows(data, history=preprocessing.history, future=future)
        self.rows = np.arange(len(self.windows))
        self.batch_size = 4096 if preprocessing.image_size is None else 64
        """How many rows to evaluate at once."""

    @property
    def training_rows(self) -> np.ndarray:
        if not len(self.windows.complete):
            raise InputError(f"No episode has {self.windows.future} steps; lower `future`, or record longer ones.")
        return self.windows.complete

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return sample_rows(self.training_rows, count, rng)

    def typical(self, rng: np.random.Generator) -> Tensor:
        """As many windows as statistics need and memory allows."""
        if self.preprocessing.image_size is not None:
            return self[self.sample(256, rng)]
        return self[self.sample(min(50_000, max(256, MOST_VALUES // self.preprocessing.frame_shape[0])), rng)]

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return to_tensor(self.windows[rows], self.preprocessing, self.device)

    def past(self, rows: np.ndarray) -> Tensor:
        return to_tensor(self.windows.past(rows), self.preprocessing, self.device)

    def around(self, rows: np.ndarray, offsets: np.ndarray) -> Tensor:
        return to_tensor(self.windows.around(rows, offsets), self.preprocessing, self.device)

    def distinct(self, rows: np.ndarray, offsets: np.ndarray) -> tuple[Tensor, Tensor]:
        """`around` without repeats: (N, ...) frames, and (len(rows), len(offsets)) indices into them."""
        frames, indices = self.windows.distinct(rows, offsets)
        return to_tensor(frames[:, None], self.preprocessing, self.device)[:, 0], upload(indices, self.device)


class Standardise(nn.Module):
    """Zero mean and unit variance in each dimension. Constant dimensions become zero."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        deviation, mean = torch.std_mean(values.double(), 0, correction=0)
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(deviation > 1e-7 * mean.abs() + 1e-30, deviation, 1))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.scale).clamp(-CLIP, CLIP)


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
        self.standardise = Standardise(self.size)

    def fit(self, frames: Tensor) -> None:
        self.standardise.fit(relative_to(frames, self.current).flatten(1))

    def forward(self, frames: Tensor) -> Tensor:
        return self.standardise(relative_to(frames, self.current).flatten(1))
