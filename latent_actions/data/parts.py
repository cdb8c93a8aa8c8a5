"""What the numbers of an observation stand for: magnitudes, categories or pixels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, get_args

import numpy as np
from gymnasium import spaces

from latent_actions.data.episode import could_be_image
from latent_actions.errors import InputError

Kind = Literal["box", "numbers", "image", "flags", "symbols", "categories", "one-hot"]
ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
DECLARED = ("categories", "one-hot")
LEFT_OUT = "Left out of the observations, for not being numbers: {examples}. The agent will not see that."


@dataclass(frozen=True)
class Part:
    """One array of an observation: all of it, or an entry of a Dict or Tuple.

    Attributes:
        key: Its place in a Dict or Tuple. "a/b" is a nested one.
        shape: As the environment gives it.
        kind: A Discrete or MultiDiscrete space is "categories", or "one-hot" where it is stored so. Any other array
            is a "box" until its values have shown it to be "numbers", an "image", "flags" of 0 and 1, or "symbols".
        starts, counts: The first category and how many there are, in turn for its elements, over and over.
        low, high: The extremes of each of the "numbers" that go with an image.
        flat: Whether it is stored within a vector even if it has the shape of an image.
    """

    key: str
    shape: tuple[int, ...]
    kind: Kind = "box"
    starts: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    flat: bool = False

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind) or len(self.starts) != len(self.counts) or min(self.counts, default=1) < 1:
            raise ValueError(f"{self} is not valid")

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Part":
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in content.items()}
        return cls(**fields)

    @classmethod
    def of(cls, key: str, space: spaces.Space, *, flat: bool) -> "Part":
        """A `flat` one is stored as Gymnasium flattens it."""
        shape = tuple(map(int, space.shape or ()))
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return cls(key, shape, flat=flat)
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        starts, counts = (tuple(np.ravel(values).tolist()) for values in (space.start, counts))
        return cls(key, shape, "one-hot" if flat else "categories", starts, counts, flat=flat)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        """How many numbers it has in a stored vector."""
        return sum(self.counts) if self.kind == "one-hot" else self.size

    @property
    def is_picture(self) -> bool:
        """Whether it is stored as an image is."""
        return not self.flat and could_be_image(self.shape)

    def is_transposed(self, shape: Sequence[int]) -> bool:
        """Whether it comes in this `shape` because Stable-Baselines3 took it for an image."""
        return len(self.shape) == 3 and self.shape != tuple(shape) == (self.shape[2], *self.shape[:2])

    def categories(self) -> tuple[np.ndarray, np.ndarray]:
        """For each column of its one-hot form, the element and the value that it stands for."""
        starts, counts = (np.resize(values, self.size) for values in (self.starts, self.counts))
        elements = np.repeat(np.arange(self.size), counts)
        return elements, starts[elements] + np.arange(len(elements)) - (counts.cumsum() - counts)[elements]

    def stored(self, batch: Any) -> np.ndarray:
        """(N, width) from N of them as an environment gives them."""
        batch = np.moveaxis(batch, 1, 3) if self.is_transposed(np.shape(batch)[1:]) else np.asarray(batch)
        if math.prod(batch.shape[1:]) != self.size:
            raise InputError(
                f"The observation{f' {self.key!r}' * bool(self.key)} has shape {batch.shape[1:]} and the recordings' "
                f"have {self.shape}; use an environment that matches them."
            )
        values = batch.reshape(len(batch), self.size).astype(np.float32)
        if self.kind != "one-hot":
            return values
        elements, categories = self.categories()
        return (values[:, elements] == categories).astype(np.float32)

    def require_within(self, batch: np.ndarray) -> None:
        """Refuse (N, size) values that its space does not have."""
        if self.kind in DECLARED:
            starts, counts = np.array(self.starts), np.array(self.counts)
            for row, element in np.argwhere((batch < starts) | (batch >= starts + counts) | (batch % 1 > 0))[:1]:
                first, last = starts[element], starts[element] + counts[element] - 1
                raise InputError(
                    f"An observation has {batch[row, element]:g}{f' in {self.key!r}' * bool(self.key)}, where the "
                    f"environment has the whole numbers from {first} to {last}; use data and an environment that match."
                )


def leaves(space: spaces.Space, key: str = "") -> Iterator[tuple[str, spaces.Space]]:
    """The spaces within any Dicts and Tuples, by key, in the order in which Gymnasium flattens them."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield key, space
        return
    for name, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from leaves(part, f"{key}/{name}" if key else str(name))


def entry(nested: Any, key: str) -> Any:
    """What `key` names in a Dict or Tuple, be it an observation or a space."""
    if isinstance(nested, Mapping) and key in nested.keys():  # noqa: SIM118
        return nested[key]

    def within(part: Any, name: str) -> Any:
        return part[name if isinstance(part, Mapping) or not name.isdecimal() else int(name)]

    return reduce(within, key.split("/"), nested) if key else nested


def parts_of(space: spaces.Space, keys: Sequence[str] = ()) -> tuple[Part, ...]:
    """Those that `keys` choose from a Dict, or else all, as Gymnasium flattens them. Empty unless all are arrays."""
    found, keyed = dict(leaves(space)), bool(keys) and isinstance(space, spaces.Dict)
    chosen = keys if keyed else list(found)
    if not all(isinstance(found.get(key), ARRAY_SPACES) for key in chosen):
        return ()
    return tuple(Part.of(key, found[key], flat=not keyed) for key in chosen)


def split(vectors: np.ndarray, widths: Sequence[int]) -> list[np.ndarray]:
    """(N, ...) observations as (N, width) pieces."""
    return np.split(vectors.reshape(len(vectors), -1), np.cumsum(widths), 1)[:-1]


def described(parts: Sequence[Part]) -> str:
    """How they are read, in words for a user. Empty for numbers alone, and for images alone."""
    if len(kinds := {part.kind for part in parts}) < 2 and kinds <= {"box", "numbers", "image"}:
        return ""

    def words(part: Part) -> str:
        if part.kind == "symbols":
            return f"a {'×'.join(map(str, part.shape))} grid of symbols" if len(part.shape) > 1 else "symbols"
        if part.kind in DECLARED:
            return f"one of {part.counts[0]:,} categories" if part.size == 1 else f"{part.size:,} categories"
        return "an image" if part.kind == "image" else f"{part.size:,} {part.kind}".removesuffix("s" * (part.size == 1))

    text = "; ".join(f"{part.key}: " * bool(part.key) + words(part) for part in parts)
    return text + " (`symbols` False reads them as magnitudes or pixels)" * ("symbols" in kinds)
