"""Episodes of Dict observations, as a user holds them in Python."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from latent_actions.data.capture import Capture
from latent_actions.data.episode import is_stack
from latent_actions.data.parts import LEFT_OUT, Part, entry
from latent_actions.errors import InputError


def by_key(episode: Any) -> dict[str, np.ndarray] | None:
    """A (T + 1, ...) array for each entry, from a dictionary of arrays or a list of dictionaries. Else None."""
    try:
        if isinstance(episode, Mapping):
            arrays = {key: np.asarray(entry(episode, key)) for key in _keys(episode)}
        elif isinstance(episode, Sequence) and episode and isinstance(episode[0], Mapping):
            arrays = {key: np.array([entry(step, key) for step in episode]) for key in _keys(episode[0])}
        else:
            return None
    except (KeyError, ValueError) as error:
        raise InputError("The observations differ in their keys or shapes; give every step the same.") from error
    if len({array.shape[:1] for array in arrays.values() if array.dtype.kind in "biuf"} - {()}) != 1:
        raise InputError(f"The entries {', '.join(arrays)} must hold numbers, with a row each for every step.")
    return arrays


def capture_of(arrays: Mapping[str, np.ndarray]) -> Capture:
    """One that joins the entries which are numbers."""
    kept = {key: array.shape[1:] for key, array in arrays.items() if array.dtype.kind in "biuf" and array.ndim}
    if others := [key for key in arrays if key not in kept]:
        warnings.warn(LEFT_OUT.format(examples=", ".join(others)), stacklevel=1)
    return keyed([Part(key, shape) for key, shape in kept.items()])


def keyed(parts: Sequence[Part]) -> Capture:
    stack = max((part.shape[0] for part in parts if part.is_picture and is_stack(part.shape)), default=None)
    return Capture(keys=tuple(part.key for part in parts), stack=stack, parts=tuple(parts))


def _keys(observation: Mapping[str, Any]) -> Iterator[str]:
    for key, value in sorted(observation.items()):
        yield from (f"{key}/{inner}" for inner in _keys(value)) if isinstance(value, Mapping) else [key]
