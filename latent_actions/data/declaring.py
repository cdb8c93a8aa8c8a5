"""Reading recordings in the light of their observation space, or as other recordings were read."""

import math
from dataclasses import dataclass, replace

import numpy as np
from gymnasium import spaces

from latent_actions.data.capture import Capture
from latent_actions.data.episode import Episode, blocks, could_be_image, is_image
from latent_actions.data.packing import unpacked
from latent_actions.data.parts import DECLARED, Part, leaves, parts_of, split
from latent_actions.data.spool import spooled
from latent_actions.errors import InputError


@dataclass(frozen=True)
class Declared:
    """
    Attributes:
        capture: With the parts that the space gives, if they fit the recordings.
        flattens: Whether the recordings have yet to be flattened as `collect` does it, with categories as one-hot.
    """

    capture: Capture
    flattens: bool = False

    @classmethod
    def of(
        cls, capture: Capture, shape: tuple[int, ...], space: spaces.Space | None, like: Capture | None = None
    ) -> "Declared":
        """Recordings that do not fit are left as they are, for the comparison with the environment to refuse."""
        own, theirs = list(capture.entries), list(like.keys or like.entries) if like else []
        if not capture.keys and own != theirs and sorted(own) == sorted(theirs):
            raise InputError(
                f"It holds the entries {', '.join(own)} and the other recordings {', '.join(theirs)}; "
                "give `keys` in one order for both."
            )
        if like and like.parts and capture.keys in ((), like.keys, tuple(like.entries)):
            wanted = replace(capture, keys=like.keys, parts=like.parts, symbols=like.symbols)
        elif space is not None:
            wanted = _in_space(capture, shape, space)
        else:
            return cls(capture)
        if not wanted.parts:
            return cls(capture)
        flat = all(part.flat for part in wanted.parts)
        if wanted.describes(shape) and (len(shape) == 1 or not flat):
            return cls(wanted)
        if flat and not is_image(shape) and math.prod(shape) == sum(part.size for part in wanted.parts):
            return cls(wanted, flattens=True)
        return cls(capture)

    def __call__(self, episode: Episode) -> Episode:
        """It refuses categories that the space does not have."""
        if self.flattens:
            return replace(episode, observations=spooled(map(self._flattened, blocks(episode.observations))))
        parts = [part for part in self.capture.parts if not part.is_picture]
        for block in blocks(episode.observations) if any(part.kind == "categories" for part in parts) else ():
            vectors = unpacked(block, width) if (width := self.capture.packed_width) else block
            for part, values in zip(parts, split(vectors, [part.width for part in parts]), strict=True):
                part.require_within(values)
        return episode

    def _flattened(self, block: np.ndarray) -> np.ndarray:
        parts = self.capture.parts
        pairs = list(zip(parts, split(block, [part.size for part in parts]), strict=True))
        for part, values in pairs:
            part.require_within(values)
        return np.concatenate([part.stored(values) for part, values in pairs], 1)


def _in_space(capture: Capture, shape: tuple[int, ...], space: spaces.Space) -> Capture:
    if capture.source == "frames" or (isinstance(space, spaces.Box) and not _is_flattened(space, shape)):
        return capture
    if isinstance(space, spaces.Dict) and not capture.keys and len(shape) > 1:
        matching = [key for key, part in leaves(space) if part.shape == (capture.source_shape or shape)]
        capture = replace(capture, keys=tuple(matching)) if len(matching) == 1 else capture
    own = capture.entries
    return replace(capture, parts=tuple(_kept(part, own.get(part.key)) for part in parts_of(space, capture.keys)))


def _kept(part: Part, own: Part | None) -> Part:
    """What the values of an array showed, or the user said of them, still holds."""
    if own is None or own.size != part.size or part.kind in DECLARED or own.kind in DECLARED:
        return part
    return replace(own, key=part.key, shape=part.shape, flat=own.flat or part.flat)


def _is_flattened(space: spaces.Box, shape: tuple[int, ...]) -> bool:
    return could_be_image(space.shape) and shape == (math.prod(space.shape),)
