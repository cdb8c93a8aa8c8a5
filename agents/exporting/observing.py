"""What `Capture` and `to_tensor` do to an observation, in operators that ONNX has."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from latent_actions.data import Preprocessing
from latent_actions.data.capture import join
from latent_actions.data.episode import as_observations, is_image
from latent_actions.data.parts import DECLARED, Part
from latent_actions.errors import InputError
from latent_actions.nn.frames import as_columns, to_tensor

PILLOW_UNIT = 2**22
"""Pillow resamples in fixed point."""
LUMA = (0.299, 0.587, 0.114)


class Observing:
    """From a batch of an environment's observations to frames.

    Args:
        image_shape: Of the HWC images that will be given, if it is not that of the recordings' source.

    Attributes:
        parts: By the name of their input: "observation", or their key in a Dict or Tuple. Pictures are HWC.
        loose: Whether only the sum of their last axes is known, which are then left open.
    """

    def __init__(self, preprocessing: Preprocessing, image_shape: Sequence[int] | None = None) -> None:
        self.preprocessing, capture = preprocessing, preprocessing.capture
        source = capture.source_shape if preprocessing.image_size and capture.size else None
        shape = tuple(image_shape or source or preprocessing.observation_shape)
        if image_shape:
            if not is_image(shape) or len(capture.parts) > 1:
                raise InputError(f"The image shape is {shape}; it is for one image, as height, width and channels.")
            blank = np.zeros((1, *shape), np.uint8)
            preprocessing.require_shape(capture.fit(blank).shape[1:], "An environment with such images")
        names = capture.keys or ("",)
        self.loose = len(names) > 1 and not capture.entries
        if len(capture.entries) > 1 or not all(part.is_picture for part in capture.entries.values()):
            parts = {name: _channels_last(part) for name, part in capture.entries.items()}
        else:
            widths = [shape[-1] - len(names) + 1, *[1] * (len(names) - 1)]
            parts = {name: Part(name, (*shape[:-1], width)) for name, width in zip(names, widths, strict=True)}
        self.parts = {name or "observation": part for name, part in parts.items()}

    def examples(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Random inputs. A history is an axis of its own, with the oldest frame first."""
        history, limits = self.preprocessing.history, self.preprocessing.capture.value_range

        def drawn(part: Part) -> np.ndarray:
            shape = (batch_size, *[history] * (history > 1), *part.shape)
            if part.is_picture and limits:
                return rng.uniform(*limits, shape).astype(np.float32)
            if part.is_picture:
                return rng.integers(0, 256 if self.preprocessing.image_size else 4, shape, np.uint8)
            if not part.counts:
                return rng.normal(size=shape).astype(np.float32)
            starts, counts = (np.resize(values, part.shape) for values in (part.starts, part.counts))
            return rng.integers(starts, starts + counts, shape).astype(
                np.int64 if part.kind in DECLARED else np.float32
            )

        return {name: drawn(part) for name, part in self.parts.items()}

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        """(B, history, *frame_shape)."""
        preprocessing, history = self.preprocessing, self.preprocessing.history
        count, images = len(inputs[0]) * history, []
        vectors: list[Tensor] = []
        for part, values in zip(self.parts.values(), inputs, strict=True):
            if part.is_picture and preprocessing.image_size:
                images.append(values.float().reshape(count, *part.shape[:2], -1).permute(0, 3, 1, 2))
            else:
                # A large grid of symbols is stored as a picture is, before all else.
                vectors.insert(0 if part.is_picture else len(vectors), _stored(part, values.float().reshape(count, -1)))
        frames = [self._pictures(images)] if images else []
        if vectors:
            columns = as_columns(torch.cat(vectors, 1)[:, None], preprocessing)[:, 0]
            frames.append(columns[..., None, None].expand(-1, -1, *frames[0].shape[2:]) if images else columns)
        return torch.cat(frames, 1).reshape(-1, history, *preprocessing.frame_shape)

    def as_in_training(self, inputs: dict[str, np.ndarray], device: torch.device) -> Tensor:
        """The same frames, by the code that read the recordings."""
        preprocessing, capture = self.preprocessing, self.preprocessing.capture
        rows = ((part, inputs[name].reshape(-1, *part.shape)) for name, part in self.parts.items())
        entries = [as_observations(row, capture.value_range) if p.is_picture else p.stored(row) for p, row in rows]
        stored = join(entries, capture.fit).reshape(-1, preprocessing.history, *preprocessing.observation_shape)
        return to_tensor(stored, preprocessing, device)

    def _pictures(self, parts: list[Tensor]) -> Tensor:
        preprocessing, capture = self.preprocessing, self.preprocessing.capture
        if capture.value_range:
            low, high = capture.value_range
            parts = [((part - low) * (255 / (high - low))).clamp(0, 255).round() for part in parts]
        height, width = max((part.shape[2:] for part in parts), key=math.prod)
        images = torch.cat([_resized(part, (height, width), _box_filtered) for part in parts], 1)
        if capture.size and capture.source_shape:
            top, left, height, width = capture.window(height, width) or (0, 0, height, width)
            images = _resized(images[:, :, top : top + height, left : left + width], capture.size, _box_filtered)
            images = _with_channels(images, capture.source_shape[2]) if capture.source == "frames" else images
        return _resized(images / 255, preprocessing.frame_shape[1:], _averaged)


def _channels_last(part: Part) -> Part:
    """A stack's frames go along the axis of the history."""
    if not part.is_picture:
        return part
    return replace(part, shape=as_observations(np.zeros((1, *part.shape[-3:]), np.uint8)).shape[1:])


def _stored(part: Part, values: Tensor) -> Tensor:
    if part.kind != "one-hot":
        return values
    elements, categories = (torch.as_tensor(array, device=values.device) for array in part.categories())
    return (values.index_select(1, elements) == categories.float()).float()


def _resized(images: Tensor, size: Sequence[int], along_rows: Callable[[Tensor, int], Tensor]) -> Tensor:
    for length in reversed(size):
        images = (images if images.shape[3] == length else along_rows(images, length)).transpose(2, 3)
    return images


def _box_filtered(images: Tensor, length: int) -> Tensor:
    """The last axis as Pillow resizes it, to the level."""
    given = images.shape[3]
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
    given = images.shape[3]
    pixels, places = np.arange(given)[:, None], np.arange(length)
    inside = (pixels >= places * given // length) & (pixels < -(-(places + 1) * given // length))
    return images @ images.new_tensor(inside / inside.sum(0))
