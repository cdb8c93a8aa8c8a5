"""Observations as tensors: (batch, frames, D) for vectors, and (batch, frames, C, H, W) in 0–1 for images."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.episode import as_observations
from latent_actions.data.windows import Windows
from latent_actions.errors import InputError
from latent_actions.training import sample_rows, upload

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


def as_batch(observation: Any, preprocessing: Preprocessing) -> tuple[np.ndarray, bool]:
    """Observations as the data holds them, and whether only one was given."""
    array, shape = np.asarray(observation), preprocessing.observation_shape
    if array.dtype.kind in "biuf":
        # An image may come channels first or without its one channel, and a vector of one as a scalar.
        forms = [shape, *([shape[:-1]] if shape[-1] == 1 else [])]
        forms += [(shape[2], *shape[:2])] if len(shape) == 3 else []
        for form in forms:
            for single, batch in ((True, array[None]), (False, array)):
                if batch.ndim and batch.shape[1:] == form:
                    batch = batch.transpose(0, 2, 3, 1) if form != shape and len(form) == 3 else batch
                    return as_observations(batch.reshape(len(batch), *shape)), single
    raise InputError(
        f"The observation has shape {array.shape} and the model learned from shape {shape}; use an environment "
        "that matches the recordings, under FlattenObservation if its observations are not arrays."
    )
