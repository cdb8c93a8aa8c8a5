"""The one record of how observations become network inputs. It is stored with every model and agent."""

import math
from dataclasses import dataclass
from typing import Any

from latent_actions.data.episode import is_image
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
    """

    observation_shape: tuple[int, ...]
    history: int = 1
    image_size: tuple[int, int] | None = None

    @classmethod
    def for_observations(cls, shape: tuple[int, ...], history: int = 1) -> "Preprocessing":
        if not is_image(shape):
            return cls(shape, history)
        zoom = min(1.0, LONGEST_SIDE / max(shape[:2]))
        height, width = (SIDE_MULTIPLE * max(4, round(side * zoom / SIDE_MULTIPLE)) for side in shape[:2])
        return cls(shape, history, (height, width))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Preprocessing":
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in content.items()}
        return cls(**fields)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """One frame as the networks see it: (D,) or (C, H, W)."""
        if self.image_size is None:
            return (math.prod(self.observation_shape),)
        return (self.observation_shape[2], *self.image_size)

    def require_shape(self, shape: tuple[int, ...], owner: str) -> None:
        if tuple(shape) != self.observation_shape:
            raise InputError(
                f"{owner} has observations of shape {tuple(shape)} and the recordings that are learned from have "
                f"{self.observation_shape}; use data and an environment that match."
            )
