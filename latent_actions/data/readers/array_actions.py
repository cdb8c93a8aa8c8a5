"""A table's column of actions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from latent_actions.data.readers.context import ReadContext
from latent_actions.errors import InputError
from latent_actions.spaces import action_spec
from latent_actions.spaces.columns import UNKNOWN_ACTION, as_actions, as_rows, only

ONE_HOT = "{count} one-hot actions were read as indices; if they are buttons, give the action space."
LEAVE_OUT = "Name another array with `roles`, as in `--roles actions=NAME`, or leave them out with `no_actions`."
MOST_KEYS = 20


def stored_actions(values: Any, used: np.ndarray, context: ReadContext) -> tuple[np.ndarray, np.ndarray] | None:
    """The column in its stored form and which of its rows are known, if any is. Those not `used` may hold anything."""
    rows = as_rows(values)
    if not used.any():
        return None
    # Copies in place of the other rows keep the numbers by which a message names one.
    first = int(used.argmax())
    rows = np.where(used[:, None], rows, rows[first])
    try:
        actions, known = _converted(rows, used, context)
    except InputError as error:
        message = str(error).replace("Action 0 ", f"Action {first} ")
        raise InputError(f"{message} {LEAVE_OUT}") from None
    return only(actions, known & used), known & used


def _converted(rows: np.ndarray, used: np.ndarray, context: ReadContext) -> tuple[np.ndarray, np.ndarray]:
    space = context.action_space
    spec = None if space is None else action_spec(space)
    if (spec is None or (spec.categorical and spec.size == rows.shape[1])) and _is_one_hot(rows):
        context.action_space = space or spaces.Discrete(rows.shape[1])
        context.remark(ONE_HOT, int(used.sum()))
        return as_actions(np.where((rows == 1).any(1), rows.argmax(1), UNKNOWN_ACTION))
    context.magnitudes = spec is None and (context.magnitudes or _are_magnitudes(rows[used]))
    if context.magnitudes:
        return as_actions(rows.astype(np.float32), np.ones(len(rows), bool))
    return as_actions(rows) if spec is None else spec.stored(context.from_zero(rows, space))


def _are_magnitudes(rows: np.ndarray) -> bool:
    """Indices count from zero and have no order. A servo's whole numbers are many, and mostly near the one before."""
    for values in rows.T.astype(np.float64):
        values = values[np.isfinite(values) & (values != UNKNOWN_ACTION)]
        if len(np.unique(values)) > MOST_KEYS:
            moves = np.abs(np.diff(values))
            unused = values.min() < 0 or (values.min() > MOST_KEYS and rows.dtype.kind == "f")
            if unused or moves[moves > 0].mean() < 0.6 * values.std():
                return True
    return False


def _is_one_hot(rows: np.ndarray) -> bool:
    """Recorders put zeros where there is no action, as on an episode's first row. Idle buttons are commoner."""
    if rows.shape[1] < 2:
        return False
    rows = rows[~np.isnan(rows).all(1)]
    ones = (rows == 1).sum(1)
    idle = ones == 0
    rare = idle.mean() < 0.2 and not (idle[1:] & idle[:-1]).any() if len(rows) else False
    return bool(rare and np.isin(rows, (0, 1)).all() and ones.max() == 1)
