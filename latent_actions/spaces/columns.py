"""A recording's column of actions, where nothing but its numbers says what kind they are."""

from typing import Any

import numpy as np

from latent_actions.errors import InputError

UNKNOWN_ACTION = -1
"""What fills the unknown rows of whole-numbered actions. Floats have NaN there."""


def as_actions(values: Any, known: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The actions in their stored form, and the (T,) mask of those that are known.

    One column of whole numbers is (T,) int64, unless they are floats that come with a mask. Anything else is (T, D),
    float32 or int64. A row of NaN or of -1 is unknown.
    """
    array = as_rows(values)
    floats = array.dtype.kind == "f"
    missing = np.isnan(array) if floats else array == UNKNOWN_ACTION
    if array.shape[1] == 1 and known is None and (array[~missing] % 1 == 0).all():
        if floats and missing.any() and not missing.all():
            raise InputError(
                f"Action {missing.argmax()} is NaN and the others are whole numbers; give -1 where a discrete action "
                "is unknown, or give the action space."
            )
        array = np.where(missing, UNKNOWN_ACTION, array).astype(np.int64)
        floats, missing = False, array == UNKNOWN_ACTION
    single = not floats and array.shape[1] == 1 and (known is None or np.ndim(values) == 1)
    given = np.ones(len(array), bool) if known is None else np.asarray(known, bool)
    if given.shape != (len(array),):
        raise InputError(f"There are {len(array)} actions and `known` has shape {given.shape}; give one for each.")
    mask = given & ~missing.all(1)
    if (broken := mask & (~np.isfinite(array) if floats else array < 0).any(1)).any():
        cure = (
            "give finite numbers, or NaN in the whole row where the action is unknown"
            if floats
            else "give zero-based indices, or -1 where the action is unknown. For continuous actions, give their space"
        )
        raise InputError(f"Action {broken.argmax()} is {array[broken.argmax()].squeeze().tolist()}; {cure}.")
    actions = only(array.astype(np.float32 if floats else np.int64, copy=False), mask)
    return actions[:, 0] if single else actions, mask


def as_rows(values: Any) -> np.ndarray:
    """(T, D) numbers."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError("The actions differ in shape; give every step the same shape.") from error
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise InputError(f"Actions of type {array.dtype} and shape {array.shape} cannot be read; give numbers.")
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def only(actions: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The same actions, with no trace of those that are not `known`."""
    if known.all():
        return actions
    kept = unknown_like(actions, len(actions))
    kept[known] = actions[known]
    return kept


def unknown_like(actions: np.ndarray, count: int) -> np.ndarray:
    return np.full((count, *actions.shape[1:]), np.nan if actions.dtype.kind == "f" else UNKNOWN_ACTION, actions.dtype)
