"""How a recording's observations were taken from its source, so that the same can be done to an environment."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from PIL import Image

from latent_actions.data.episode import as_observations, is_image, is_stack
from latent_actions.data.packing import channels_for, packed
from latent_actions.data.parts import DECLARED, Part, entry
from latent_actions.errors import InputError

PROPORTION_TOLERANCE = 0.03


@dataclass(frozen=True)
class Capture:
    """The part of `Preprocessing` that is settled when recordings are read. The default changes nothing.

    Attributes:
        source: "frames" for videos and image files, which show what an environment renders.
        keys: The entries of a Dict observation that are joined, in order. "a/b" is a nested one.
        source_shape: One HWC image before it was cropped and resized.
        crop: (top, left, height, width) within `source_shape`.
        size: (height, width) after cropping and resizing.
        frame_skip: How many of the source's frames one transition spans.
        action_repeat: How many of the environment's steps one transition spans.
        value_range: The values that are black and white in images that are not uint8.
        stack: How many images each of the source's observations held. The newest is kept, and policies see as many.
        symbols: Whether the user has said that whole numbers are symbols, or that they are not.
        parts: What an observation is made of, unless it is a plain vector or image.
    """

    source: Literal["observations", "frames"] = "observations"
    keys: tuple[str, ...] = ()
    source_shape: tuple[int, ...] | None = None
    crop: tuple[int, int, int, int] | None = None
    size: tuple[int, int] | None = None
    frame_skip: int = 1
    action_repeat: int = 1
    value_range: tuple[float, float] | None = None
    stack: int | None = None
    symbols: bool | None = None
    parts: tuple[Part, ...] = ()

    def __post_init__(self) -> None:
        if self.source not in ("observations", "frames") or min(self.frame_skip, self.action_repeat) < 1:
            raise ValueError(f"{self} is not valid")

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Capture":
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in content.items()}
        fields["parts"] = tuple(map(Part.from_json, content.get("parts", ())))
        return cls(**fields)

    @property
    def entries(self) -> dict[str, Part]:
        """The `parts` by where they are found in an environment's observation. Empty if that is not known."""
        keys = self.keys or [part.key for part in self.parts]
        return dict(zip(keys, self.parts, strict=True)) if len(keys) == len(self.parts) else {}

    @property
    def packed_width(self) -> int:
        """How many numbers are stored in channels after an image's own."""
        return sum(part.width for part in self.parts if not part.is_picture) * any(p.is_picture for p in self.parts)

    def describes(self, shape: tuple[int, ...]) -> bool:
        """Whether the `parts` can be those of stored observations of this shape."""
        if any(part.is_picture for part in self.parts):
            return is_image(shape) and channels_for(self.packed_width, shape) < shape[2]
        return not is_image(shape) and sum(part.width for part in self.parts) == math.prod(shape)

    def pictures(self, frames: np.ndarray) -> np.ndarray:
        """(N, ...) stored observations without any channels that hold numbers."""
        return frames[..., : -channels_for(width, frames.shape[1:])] if (width := self.packed_width) else frames

    def with_symbols(self, symbols: bool | None) -> "Capture":
        """With the user's word, if there is one, in place of what the values showed."""
        if symbols in (None, self.symbols):
            return self
        parts = (p if p.kind in DECLARED else Part(p.key, p.shape, flat=p.flat) for p in self.parts)
        return replace(self, symbols=symbols, parts=tuple(parts))

    def observe(self, observations: Any) -> np.ndarray:
        """A batch of an environment's observations or frames, or a Dict of batches, as the recordings hold them."""
        known = self.entries
        if isinstance(observations, Mapping) and self.keys:
            arrays = [self._stored(entry(observations, key), known.get(key)) for key in self.keys]
        elif self.parts and all(part.flat for part in self.parts):
            arrays = [self._stored(entry(observations, part.key), part) for part in self.parts]
        else:
            arrays = [self._stored(observations)]
        return join(arrays, self.fit)

    def _stored(self, batch: Any, part: Part | None = None) -> np.ndarray:
        if part and not part.is_picture:
            values = as_observations(part.stored(batch))
            is_array = len(self.parts) == 1 and len(part.shape) > 1 and not part.flat
            return values.reshape(len(values), *part.shape) if is_array else values
        newest = np.asarray(batch)[:, -1] if self.stack and is_stack(np.shape(batch)[1:]) else batch
        return as_observations(newest, self.value_range)

    def fit(self, images: np.ndarray) -> np.ndarray:
        """Crop and resize (N, H, W, C) uint8 images."""
        if self.size is None or self.source_shape is None or not is_image(images.shape[1:]):
            return images
        if window := self.window(*images.shape[1:3]):
            top, left, height, width = window
            images = images[:, top : top + height, left : left + width]
        if images.shape[1:3] != self.size:
            images = np.stack([_resized(image, self.size) for image in images])
        return _with_channels(images, self.source_shape[2]) if self.source == "frames" else images

    def window(self, height: int, width: int) -> tuple[int, int, int, int] | None:
        """The crop for an image of this size.

        A picture of the whole source, at any scale, is cropped in proportion. One that has the crop's own shape,
        as a game has when its window was cut out of a screen recording, is left whole.
        """
        if self.crop is None or self.source_shape is None or (height, width) == self.crop[2:]:
            return None
        if same_proportions((height, width), self.source_shape):
            scales = (height / self.source_shape[0], width / self.source_shape[1]) * 2
            top, left, rows, columns = (round(value * scale) for value, scale in zip(self.crop, scales, strict=True))
            return top, left, rows, columns
        if same_proportions((height, width), self.crop[2:]):
            return None
        raise InputError(
            f"Frames of {height}×{width} have the proportions of neither the recordings ({self.source_shape[0]}×"
            f"{self.source_shape[1]}) nor their crop ({self.crop[2]}×{self.crop[3]}); crop the recordings to "
            "exactly what these frames show."
        )


def same_proportions(first: Sequence[int], second: Sequence[int]) -> bool:
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= PROPORTION_TOLERANCE


def join(entries: Sequence[np.ndarray], fit: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Batches of a Dict's entries as one: images channel after channel, which are then `fit`, and vectors end to end.

    Images take the size of the largest. Where there are both, the vectors are `packed` into the images.
    """
    if len(entries) == 1:
        return fit(entries[0])
    images = [batch for batch in entries if is_image(batch.shape[1:])]
    vectors = [batch.reshape(len(batch), -1) for batch in entries if not is_image(batch.shape[1:])]
    if not images:
        return fit(np.concatenate(vectors, 1))
    size = max((batch.shape[1:3] for batch in images), key=math.prod)
    alike = [b if b.shape[1:3] == size else np.stack([_resized(image, size) for image in b]) for b in images]
    pictures = fit(np.concatenate(alike, 3))
    return packed(pictures, np.concatenate(vectors, 1)) if vectors else pictures


def _resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Each new pixel is the mean of those that it covers."""
    planes = [image] if image.shape[2] == 3 else list(np.moveaxis(image, 2, 0))
    return np.dstack([np.asarray(Image.fromarray(plane).resize(size[::-1], Image.Resampling.BOX)) for plane in planes])


def _with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    if images.shape[3] == 1:
        return images.repeat(channels, 3)
    if channels == 1:
        return np.rint(images[..., :3] @ np.array([[0.299], [0.587], [0.114]])).astype(np.uint8)
    return images[..., :channels]
