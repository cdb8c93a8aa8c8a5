"""The one record of how observations become network inputs. It is stored with every model and agent."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from latent_actions.data.capture import Capture
from latent_actions.data.columns import Columns
from latent_actions.data.episode import is_image, is_stack
from latent_actions.data.levels import as_levels
from latent_actions.data.packing import channels_for
from latent_actions.data.parts import Part, entry
from latent_actions.errors import InputError

LONGEST_SIDE = 96
SIDE_MULTIPLE = 4
MOST_PLANES = 128
"""Each number that goes with an image fills a channel of the networks' input."""


@dataclass(frozen=True)
class Preprocessing:
    """
    Attributes:
        observation_shape: Of one observation as the data holds it; images are HWC.
        history: How many frames, the current one included, a policy sees.
        image_size: The (height, width) to which the networks resize images; None for vectors.
        capture: How the data's observations were taken from their source: keys, crop, resize and frame skip,
            and which of their numbers are categories.
    """

    observation_shape: tuple[int, ...]
    history: int = 1
    image_size: tuple[int, int] | None = None
    capture: Capture = field(default_factory=Capture)

    @classmethod
    def for_observations(
        cls, shape: tuple[int, ...], history: int = 1, capture: Capture | None = None
    ) -> "Preprocessing":
        capture = capture or Capture()
        if not is_image(shape) or any(part.is_picture and part.kind == "symbols" for part in capture.parts):
            return cls(shape, history, None, capture)
        zoom = min(1.0, LONGEST_SIDE / max(shape[:2]))
        height, width = (SIDE_MULTIPLE * max(4, round(side * zoom / SIDE_MULTIPLE)) for side in shape[:2])
        made = cls(shape, history, (height, width), capture)
        if len(made.columns) > MOST_PLANES:
            raise InputError(
                f"The observations have {len(made.columns):,} numbers and categories beside their image, and the "
                f"limit is {MOST_PLANES}; choose fewer entries with `keys`."
            )
        return made

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Preprocessing":
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in content.items()}
        fields["capture"] = Capture.from_json(content.get("capture", {}))
        return cls(**fields)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """One frame as the networks see it: (D,) or (C, H, W)."""
        if self.image_size is None:
            return (len(self.columns),)
        return (self.picture_channels + len(self.columns), *self.image_size)

    @property
    def picture_channels(self) -> int:
        """How many of a frame's channels, the first, are picture. Each of the rest is one number all over."""
        shape = self.observation_shape
        return 0 if self.image_size is None else shape[2] - channels_for(self.capture.packed_width, shape)

    @property
    def symbolic(self) -> bool:
        """Whether all of a frame is one-hot or binary."""
        return self.image_size is None and bool(self.columns.binary.all())

    @cached_property
    def columns(self) -> Columns:
        """A vector frame's entries, or the channels that follow a picture's."""
        parts = sorted(self.capture.parts, key=lambda part: not part.is_picture)
        if self.image_size is None:
            return Columns.of(parts or [Part("", self.observation_shape)])
        return Columns.of([part for part in parts if not part.is_picture])

    def for_policy(self, history: int) -> "Preprocessing":
        """A policy sees at least as many frames as the recorded observations held."""
        return replace(self, history=max(history, self.capture.stack or 1))

    def from_stacks(self, observation: Any, *, batched: bool) -> np.ndarray | None:
        """(B, history, *observation_shape) if this is one stack of images or a batch of stacks, as were recorded.

        A batch of as many single images has the shape of one stack, so the caller says if it is known to be `batched`.
        """
        shape: tuple[int, ...] = (
            () if not self.capture.stack or isinstance(observation, Mapping) else np.shape(observation)
        )
        if not is_stack(shape[-4:]) or shape[-4] != self.capture.stack or (batched and len(shape) == 4):
            return None
        frames = self.capture.observe(np.reshape(observation, (-1, *shape[-3:])))
        self.require_shape(frames.shape[1:], "The environment")
        return frames.reshape(-1, shape[-4], *frames.shape[1:])[:, -self.history :]

    def from_source(self, observation: Any, *, single: bool) -> np.ndarray:
        """One observation or frame of an environment, or a batch of them, as the data holds it."""
        if not single:
            return self.capture.observe(observation)
        return self.capture.observe(_batch_of(observation))[0]

    def adapt(self, observation: Any, count: int = 1) -> Any:
        """`from_source` for what is in the source's form, single or batched. Anything else is returned as it is.

        Args:
            count: How many observations there are known to be, at least.
        """
        capture = self.capture
        if (single := self._is_single_source(observation, count)) is not None:
            return self.from_source(observation, single=single)
        if capture.value_range and not isinstance(observation, Mapping):
            observation = as_levels(np.asarray(observation), capture.value_range)
        if capture.size and capture.source_shape and capture.source_shape != self.observation_shape:
            shape, (height, width, channels) = np.shape(observation), capture.source_shape
            if shape[-3:] in ((height, width, channels), (channels, height, width), (height, width, 3)):
                return self.from_source(observation, single=len(shape) == 3)
        return observation

    def _is_single_source(self, observation: Any, count: int) -> bool | None:
        """Whether a Dict, a Tuple or categories that have yet to be joined are one observation. None for all else."""
        capture, keyed = self.capture, isinstance(observation, Mapping)
        known = capture.entries if keyed else {part.key: part for part in capture.parts if not part.key.isidentifier()}
        if keyed and (keys := capture.keys or tuple(filter(None, known))):
            try:
                shapes = [np.shape(entry(observation, key)) for key in keys]
            except KeyError as error:
                raise InputError(f"The observation has no key {error}; give all of {keys}.") from None
            if not known:
                stacked = all(shape[-4:-3] == (capture.stack,) for shape in shapes)
                one = math.prod(capture.source_shape or self.observation_shape) * ((stacked and capture.stack) or 1)
                return sum(map(math.prod, shapes)) == one and not self._batch_of_one(observation)
        elif keyed or not known or not all(part.flat for part in capture.parts):
            return None
        elif "" in known:
            if self._is_stored(observation, count):
                return None
        elif not isinstance(observation, tuple) or len(observation) != len({key.split("/")[0] for key in known}):
            return None
        key, part = max(known.items(), key=lambda item: item[1].size)
        shape = np.shape(entry(observation, key))
        return math.prod(shape) <= part.size and not (len(shape) > len(part.shape) and shape[0] == 1)

    def _is_stored(self, observation: Any, count: int) -> bool:
        """Of one flattened array. A Discrete space's n values are a batch, unless they can be one one-hot vector."""
        array, part = np.asarray(observation), self.capture.parts[0]
        if array.shape[-1:] != self.observation_shape or array.ndim > 2 or array.shape == part.shape:
            return False
        is_one_hot = np.isin(array, (0, 1)).all() and array.sum() == 1
        return array.ndim == 2 or part.size > 1 or bool(is_one_hot and count == 1)

    def _batch_of_one(self, observation: Mapping[str, Any]) -> bool:
        shapes = [np.shape(entry(observation, key)) for key in self.capture.keys]
        least = 1 if self.image_size is None else 3
        return all(shape[:1] == (1,) for shape in shapes) and max(map(len, shapes)) > least

    def require_shape(self, shape: tuple[int, ...], owner: str) -> None:
        if tuple(shape) != self.observation_shape:
            raise InputError(
                f"{owner} has observations of shape {tuple(shape)} and the recordings that are learned from have "
                f"{self.observation_shape}; use data and an environment that match."
            )


def _batch_of(observation: Any) -> Any:
    """With an axis of one in front of every array."""
    if isinstance(observation, Mapping):
        return {key: _batch_of(part) for key, part in observation.items()}
    return tuple(map(_batch_of, observation)) if isinstance(observation, tuple) else [observation]
