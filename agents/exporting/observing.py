"""What `Capture` and `to_tensor` do to an observation, in operators that ONNX has."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from latent_actions.data import Preprocessing
from latent_actions.data.episode import is_image
from latent_actions.errors import InputError
from latent_actions.nn.frames import to_tensor

PILLOW_UNIT = 2**22
"""Pillow resamples in fixed point."""
LUMA = (0.299, 0.587, 0.114)


class Observing:
    """From a batch of an environment's observations to frames.

    Args:
        image_shape: Of the HWC images that will be given, if it is not that of the recordings' source.

    Attributes:
        shapes: Of one observation, by the name of its input: "observation", or each of the recordings' `keys`.
        loose: Whether only the sum of their last axes is known, which are then left open.
    """

    def __init__(self, preprocessing: Preprocessing, image_shape: Sequence[int] | None = None) -> None:
        self.preprocessing, capture = preprocessing, preprocessing.capture
        self.pictures = preprocessing.image_size is not None
        fitted = self.pictures and capture.size and capture.source_shape
        shape = tuple(image_shape or (capture.source_shape if fitted else None) or preprocessing.observation_shape)
        if image_shape and not is_image(shape):
            raise InputError(f"The image shape is {shape}; give the height, width and channels of an image.")
        if image_shape:
            blank = np.zeros((1, *shape), np.uint8)
            preprocessing.require_shape(capture.fit(blank).shape[1:], "An environment with such images")
        self.window = capture.window(shape[0], shape[1]) if fitted else None
        self.loose = len(capture.keys) > 1
        names = capture.keys or ("observation",)
        widths = [shape[-1] - len(names) + 1, *[1] * (len(names) - 1)]
        self.shapes = {name: (*shape[:-1], width) for name, width in zip(names, widths, strict=True)}

    def examples(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Random inputs. A history is an axis of its own, with the oldest frame first."""
        history, limits = self.preprocessing.history, self.preprocessing.capture.value_range

        def drawn(shape: tuple[int, ...]) -> np.ndarray:
            shape = (batch_size, *[history] * (history > 1), *shape)
            if not self.pictures:
                return rng.normal(size=shape).astype(np.float32)
            return rng.uniform(*limits, shape).astype(np.float32) if limits else rng.integers(0, 256, shape, np.uint8)

        return {name: drawn(shape) for name, shape in self.shapes.items()}

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        """(B, history, *frame_shape)."""
        history = self.preprocessing.history
        joined = torch.cat([part.float() for part in inputs], -1)
        joined = joined.flatten(0, 1) if history > 1 else joined
        frames = self._pictures(joined.permute(0, 3, 1, 2)) if self.pictures else joined
        return frames.reshape(-1, history, *self.preprocessing.frame_shape)

    def as_in_training(self, inputs: dict[str, np.ndarray], device: torch.device) -> Tensor:
        """The same frames, by the code that read the recordings."""
        preprocessing = self.preprocessing
        rows = np.concatenate([part.reshape(-1, *self.shapes[name]) for name, part in inputs.items()], -1)
        stored = preprocessing.capture.observe(rows)
        return to_tensor(stored.reshape(-1, preprocessing.history, *stored.shape[1:]), preprocessing, device)

    def _pictures(self, images: Tensor) -> Tensor:
        preprocessing, capture = self.preprocessing, self.preprocessing.capture
        *size, channels = preprocessing.observation_shape
        if capture.value_range:
            low, high = capture.value_range
            images = ((images - low) * (255 / (high - low))).clamp(0, 255).round()
        if self.window:
            top, left, height, width = self.window
            images = images[:, :, top : top + height, left : left + width]
        for length in reversed(size):
            images = _box_filtered(images, length).transpose(2, 3)
        images = _with_channels(images, channels) / 255
        for length in reversed(preprocessing.frame_shape[1:]):
            images = _averaged(images, length).transpose(2, 3)
        return images


def _box_filtered(images: Tensor, length: int) -> Tensor:
    """The last axis as Pillow resizes it, to the level."""
    if (given := images.shape[3]) == length:
        return images
    shares = np.asarray(Image.fromarray(np.eye(given, dtype=np.float32)).resize((length, given), Image.Resampling.BOX))
    weights = np.floor(PILLOW_UNIT / (shares > 0).sum(0) + 0.5) / PILLOW_UNIT
    sums = images @ images.new_tensor(shares > 0)
    return (sums.double() * torch.tensor(weights, device=images.device) + 0.5).long().float()


def _with_channels(images: Tensor, channels: int) -> Tensor:
    if images.shape[1] == 1:
        return images.repeat(1, channels, 1, 1)
    if channels == 1:
        return (images[:, :3] * images.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True).round()
    return images[:, :channels]


def _averaged(images: Tensor, length: int) -> Tensor:
    """The last axis as torch's "area" mode resizes it."""
    if (given := images.shape[3]) == length:
        return images
    pixels, places = np.arange(given)[:, None], np.arange(length)
    inside = (pixels >= places * given // length) & (pixels < -(-(places + 1) * given // length))
    return images @ images.new_tensor(inside / inside.sum(0))
