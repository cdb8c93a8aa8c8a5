"""The one record of how observations become network inputs. It is stored with every model and agent."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from latent_actions.data.capture import Capture, entry
from latent_actions.data.episode import is_image, is_stack
from latent_actions.data.levels import as_levels
from latent_actions.errors import InputError

LONGEST_SIDE = 96
SIDE_MULTIPLE = 4


@dataclass(frozen=True)
class Preprocessing:
    """
    Attributes:
        observation_shape: Of one observation as the data holds it; images are HWC.
        history: How many frames, the current one included, a policy sees.
        image_size: The (height, width) to which the networks resize images; None for vectors.
        capture: How the data's observations were taken from their source: keys, crop, resize and frame skip.
    """

    observation_shape: tuple[int, ...]
    history: int = 1
    image_size: tuple[int, int] | None = None
    capture: Capture = field(default_factory=Capture)

    @classmethod
    def for_observations(
        cls, shape: tuple[int, ...], history: int = 1, capture: Capture | None = None
    ) -> "Preprocessing":
        if not is_image(shape):
            return cls(shape, history, None, capture or Capture())
        zoom = min(1.0, LONGEST_SIDE / max(shape[:2]))
        height, width = (SIDE_MULTIPLE * max(4, round(side * zoom / SIDE_MULTIPLE)) for side in shape[:2])
        return cls(shape, history, (height, width), capture or Capture())

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Preprocessing":
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in content.items()}
        fields["capture"] = Capture.from_json(content.get("capture", {}))
        return cls(**fields)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """One frame as the networks see it: (D,) or (C, H, W)."""
        if self.image_size is None:
            return (math.prod(self.observation_shape),)
        return (self.observation_shape[2], *self.image_size)

    def for_policy(self, history: int) -> "Preprocessing":
        """A policy sees at least as many frames as the recorded observations held."""
        return replace(self, history=max(history, self.capture.stack or 1))

    def from_stacks(self, observation: Any, *, batched: bool) -> np.ndarray | None:
        """(B, history, *observation_shape) if this is one stack of images or a batch of stacks, as were recorded.

        A batch of as many single images has the shape of one stack, so the caller says if it is known to be `batched`.
        """
        shape: tuple[int, ...] = () if isinstance(observation, Mapping) else np.shape(observation)
        if not is_stack(shape[-4:]) or shape[-4] != self.capture.stack or (batched and len(shape) == 4):
            return None
        frames = self.capture.observe(np.reshape(observation, (-1, *shape[-3:])))
        self.require_shape(frames.shape[1:], "The environment")
        return frames.reshape(-1, shape[-4], *frames.shape[1:])[:, -self.history :]

    def from_source(self, observation: Any, *, single: bool) -> np.ndarray:
        """One observation or frame of an environment, or a batch of them, as the data holds it."""
        if not single:
            return self.capture.observe(observation)
        if isinstance(observation, Mapping):
            return self.capture.observe({key: [entry(observation, key)] for key in self.capture.keys})[0]
        return self.capture.observe(np.asarray(observation)[None])[0]

    def adapt(self, observation: Any) -> Any:
        """`from_source` for what is in the source's form, single or batched. Anything else is returned as it is."""
        capture = self.capture
        if isinstance(observation, Mapping) and capture.keys:
            try:
                sizes = [np.size(entry(observation, key)) for key in capture.keys]
            except KeyError as error:
                raise InputError(f"The observation has no key {error}; give all of {capture.keys}.") from None
            stacked = all(np.shape(entry(observation, key))[-4:-3] == (capture.stack,) for key in capture.keys)
            one = math.prod(capture.source_shape or self.observation_shape) * ((stacked and capture.stack) or 1)
            return self.from_source(observation, single=sum(sizes) == one and not self._batch_of_one(observation))
        if capture.value_range and not isinstance(observation, Mapping):
            observation = as_levels(np.asarray(observation), capture.value_range)
        if capture.size and capture.source_shape and capture.source_shape != self.observation_shape:
            shape, (height, width, channels) = np.shape(observation), capture.source_shape
            if shape[-3:] in ((height, width, channels), (channels, height, width), (height, width, 3)):
                return self.from_source(observation, single=len(shape) == 3)
        return observation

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
