"""Observations as tensors: (batch, frames, D) for vectors, and (batch, frames, C, H, W) in 0–1 for images.

Categories are one-hot. The numbers that go with an image follow its channels, each as one of its own.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.episode import as_observations, is_image
from latent_actions.data.packing import channels_for, packed
from latent_actions.data.sampling import sample_rows
from latent_actions.data.windows import Windows
from latent_actions.errors import InputError
from latent_actions.runtime.portable import average_pool_to
from latent_actions.training import upload

MOST_VALUES = 2**25


def to_tensor(frames: np.ndarray, preprocessing: Preprocessing, device: torch.device) -> Tensor:
    """From (batch, frames, *observation_shape) as the data holds it."""
    return as_frames(upload(frames, device), preprocessing)


def as_frames(stored: Tensor, preprocessing: Preprocessing, white: int = 255) -> Tensor:
    """`to_tensor`, for what is a tensor already, of any type."""
    numbers = stored.new_empty((*stored.shape[:2], 0), dtype=torch.float32)
    if width := preprocessing.capture.packed_width:
        room = channels_for(width, preprocessing.observation_shape)
        stored, held = stored[..., :-room], stored[..., -room:].flatten(2)[..., : 4 * width]
        numbers = held.to(torch.uint8).flatten().clone().view(torch.float32).view(*stored.shape[:2], width)
    if preprocessing.image_size is None:
        return as_columns(
            torch.cat([stored.flatten(2).float(), numbers], 2) if width else stored.flatten(2), preprocessing
        )
    # Large frames are shrunk a few at a time, as their floats could fill the memory.
    parts = stored.split(max(1, MOST_VALUES // math.prod(stored.shape[1:])))
    images = [resize(p.to(torch.float32, copy=True).div_(white).permute(0, 1, 4, 2, 3), preprocessing) for p in parts]
    pictures = images[0] if len(images) == 1 else torch.cat(images)
    if not width:
        return pictures
    planes = as_columns(numbers, preprocessing)[..., None, None].expand(-1, -1, -1, *preprocessing.image_size)
    return torch.cat([pictures, planes], 2)


def as_columns(vectors: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Categories become one-hot, and the numbers that go with a picture run from 0 to 1 over the recordings."""
    columns = preprocessing.columns
    if not (preprocessing.capture.packed_width or columns.compared.any()):
        return vectors
    arrays = (columns.sources, columns.compared, columns.offsets, columns.scales)
    sources, compared, offsets, scales = (torch.as_tensor(array, device=vectors.device) for array in arrays)
    chosen = vectors.float().flatten(0, 1).index_select(1, sources).unflatten(0, vectors.shape[:2])
    if columns.compared.all():
        return (chosen == offsets).float()
    return torch.where(compared, chosen == offsets, (chosen - offsets) / scales)


@torch.no_grad()
def as_stored(frames: Tensor, preprocessing: Preprocessing) -> np.ndarray:
    """The observations, as the data holds them, that are nearest to (N, *frame_shape) frames."""
    shape, own, width = (
        preprocessing.observation_shape,
        preprocessing.picture_channels,
        preprocessing.capture.packed_width,
    )
    if preprocessing.image_size is not None:
        images = F.interpolate(frames[:, :own], shape[:2], mode="bilinear").permute(0, 2, 3, 1)
        pictures = (255 * images).round().clamp(0, 255).byte().cpu().numpy()
        numbers = frames[:, own:].mean((2, 3)).cpu().numpy()
        return packed(pictures, preprocessing.columns.stored(numbers)) if width else pictures
    vectors = preprocessing.columns.stored(frames.cpu().numpy())
    if not width:
        return vectors.astype(np.uint8 if is_image(shape) else np.float32).reshape(-1, *shape)
    return packed(vectors[:, :-width].astype(np.uint8).reshape(len(frames), *shape[:2], -1), vectors[:, -width:])


def resize(images: Tensor, preprocessing: Preprocessing) -> Tensor:
    if preprocessing.image_size is None or images.shape[-2:] == preprocessing.image_size:
        return images
    return average_pool_to(images.flatten(0, 1), preprocessing.image_size).unflatten(0, images.shape[:2])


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
        "that matches the recordings, and read those with its `observation_space`."
    )
