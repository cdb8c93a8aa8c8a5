"""How a recording's observations were taken from its source, so that the same can be done to an environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np
from PIL import Image

from latent_actions.data.episode import as_observations, is_image, is_stack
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

    def __post_init__(self) -> None:
        if self.source not in ("observations", "frames") or min(self.frame_skip, self.action_repeat) < 1:
            raise ValueError(f"{self} is not valid")

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Capture":
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in content.items()}
        return cls(**fields)

    def observe(self, observations: Any) -> np.ndarray:
        """A batch of an environment's observations or frames, or a Dict of batches, as the recordings hold them."""
        if isinstance(observations, Mapping):
            return self.fit(join([self._stored(entry(observations, key)) for key in self.keys]))
        return self.fit(self._stored(observations))

    def _stored(self, batch: Any) -> np.ndarray:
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


def entry(nested: Any, key: str) -> Any:
    """What `key` names in a Dict observation or a Dict space."""
    return nested[key] if key in nested.keys() else reduce(lambda part, name: part[name], key.split("/"), nested)  # noqa: SIM118


def join(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Batches of a Dict's entries as one: images channel after channel, and vectors end to end."""
    if len(parts) == 1:
        return parts[0]
    if not any(is_image(part.shape[1:]) for part in parts):
        return np.concatenate([part.reshape(len(part), -1) for part in parts], 1)
    if not all(is_image(part.shape[1:]) and part.shape[1:3] == parts[0].shape[1:3] for part in parts):
        raise InputError(
            f"The observations have entries of shapes {', '.join(str(part.shape[1:]) for part in parts)}, which "
            "cannot be joined; choose vectors alone, or images of one size, with `keys`."
        )
    return np.concatenate(parts, 3)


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
