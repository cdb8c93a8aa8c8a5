"""Images and vectors in one array: the bytes of the float32 vector fill channels after the image's own."""

import math

import numpy as np

from latent_actions.data.episode import is_image
from latent_actions.errors import InputError

FLOAT = np.dtype("<f4")


def channels_for(width: int, shape: tuple[int, ...]) -> int:
    """How many channels of an HWC `shape` a vector takes."""
    return math.ceil(width * FLOAT.itemsize / (shape[0] * shape[1]))


def packed(images: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(N, H, W, C + channels) uint8 from (N, H, W, C) images and (N, D) vectors."""
    count, height, width, own = images.shape
    channels = channels_for(vectors.shape[1], (height, width))
    if not is_image((height, width, own + channels)):
        raise InputError(
            f"The observations have {own} channels of {height}×{width} pixels and {vectors.shape[1]:,} other numbers, "
            "which is too many to hold together; choose fewer entries with `keys`."
        )
    room = np.zeros((count, height * width * channels), np.uint8)
    room[:, : vectors.shape[1] * FLOAT.itemsize] = np.ascontiguousarray(vectors, FLOAT).view(np.uint8)
    return np.concatenate([images, room.reshape(count, height, width, channels)], 3)


def unpacked(frames: np.ndarray, width: int) -> np.ndarray:
    """The (N, width) vectors in `packed` frames."""
    channels = channels_for(width, frames.shape[1:])
    rows, columns, depths = np.unravel_index(np.arange(width * FLOAT.itemsize), (*frames.shape[1:3], channels))
    return np.ascontiguousarray(frames[:, rows, columns, depths - channels]).view(FLOAT)
