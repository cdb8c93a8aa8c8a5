"""One unbroken stretch of a recording."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np

from latent_actions.data.levels import ValueRange, as_levels, usual_range
from latent_actions.errors import InputError
from latent_actions.spaces.columns import UNKNOWN_ACTION, as_actions
from latent_actions.spaces.discrete import FromZero

Ending = Literal["terminated", "truncated", "unknown"]
FRAME_COLUMNS = ("observations", "hidden_states")
STEP_COLUMNS = ("actions", "rewards", "explored", "known")
VECTOR_COLUMNS = (*FRAME_COLUMNS, "actions")
BLOCK_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Episode:
    """T transitions between T + 1 observations. All but the observations is optional.

    Attributes:
        observations: (T + 1, ...) float32, or (T + 1, H, W, C) uint8 for images.
        actions: (T,) zero-based indices, -1 where unknown. For a `Box`, (T, D) floats in the environment's units; for
            a `MultiDiscrete` or `MultiBinary`, (T, D) indices. `actions[t]` leads from observation t to t + 1.
        rewards: (T,).
        explored: (T,) true where the demonstrator acted at random. Used for scoring only.
        hidden_states: (T + 1, ...) the simulator's own state. Used for scoring only.
        ending: "terminated", "truncated" (a time limit, or the recording stopped) or "unknown".
        environment: Which of several shifted environments it was recorded in.
        level: Episodes of one level stay on one side of a held-out split.
        source: The file that it was read from.
        first_frame: Which of that file's frames or rows is its first observation.
        known: (T,) true where the action is known. By default, all but rows of -1 or NaN. Read it as `labelled`.
        stack: How many images each observation held, if they were given as stacks. The newest is kept.
        success: Whether it achieved its task, where the recording says.
    """

    observations: np.ndarray
    actions: np.ndarray | None = None
    rewards: np.ndarray | None = None
    explored: np.ndarray | None = None
    hidden_states: np.ndarray | None = None
    ending: Ending = "unknown"
    environment: int | str | None = None
    level: int | str | None = None
    source: str | None = None
    first_frame: int | None = None
    known: np.ndarray | None = None
    stack: int | None = None
    success: bool | None = None

    def __post_init__(self) -> None:
        def store(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        given = _as_numbers(self.observations)
        # Stored vectors are float32, whatever their shape.
        if is_stack(given.shape[1:]) and (given.dtype != np.float32 or overlaps(given)):
            require_overlap(given)
            store("stack", given.shape[1])
            given = np.ascontiguousarray(given[:, -1])
        store("observations", as_observations(given, whole_recording=True))
        if len(self.observations) < 2:
            raise InputError("An episode has fewer than two observations, so no transition; leave it out.")
        actions, known = (None, None) if self.actions is None else as_actions(self.actions, self.known)
        store("actions", actions)
        # Single indices carry their own mask, in the -1 that programs and stored datasets rely on.
        store("known", known if actions is not None and actions.ndim > 1 else None)
        for name, dtype in (("rewards", np.float32), ("explored", bool), ("hidden_states", np.float32)):
            if getattr(self, name) is not None:
                store(name, np.asarray(getattr(self, name), dtype))
        for name in ("environment", "level", "first_frame", "success"):
            if isinstance(getattr(self, name), np.generic):
                store(name, getattr(self, name).item())
        for name in (*STEP_COLUMNS, "hidden_states"):
            column, wanted = getattr(self, name), len(self) + (name in FRAME_COLUMNS)
            if column is not None and (column.shape[:1] if name in VECTOR_COLUMNS else column.shape) != (wanted,):
                raise InputError(
                    f"An episode with {len(self) + 1} observations has {name} of shape {column.shape}; "
                    f"give {wanted} of them."
                )
        if self.ending not in get_args(Ending):
            raise InputError(f"An episode's ending is {self.ending!r}; use one of {get_args(Ending)}.")

    def __len__(self) -> int:
        return len(self.observations) - 1

    @property
    def labelled(self) -> np.ndarray:
        """(T,) true where the action is known."""
        if self.actions is None:
            return np.zeros(len(self), bool)
        return self.actions != UNKNOWN_ACTION if self.known is None else self.known

    def cut(self, start: int, stop: int) -> "Episode":
        """Transitions `start` to `stop`, sharing this episode's memory."""
        columns: dict[str, Any] = {
            name: column[start : stop + (name in FRAME_COLUMNS)]
            for name in (*FRAME_COLUMNS, *STEP_COLUMNS)
            if (column := getattr(self, name)) is not None
        }
        ending = self.ending if stop >= len(self) else "truncated"
        return replace(self, **columns, ending=ending, first_frame=None if start else self.first_frame)

    def without_actions(self) -> "Episode":
        return replace(self, actions=None, rewards=None, explored=None, hidden_states=None, success=None)


def renumbered(episodes: list[Episode], space: Any) -> list[Episode]:
    """Episodes that were stored without their action space, now that it says what their numbers mean."""
    from_zero = FromZero()
    from_zero(np.concatenate([e.actions for e in episodes if e.actions is not None] or [np.empty(0)]), space)
    return [e if e.actions is None else replace(e, actions=from_zero(e.actions, space), known=None) for e in episodes]


def blocks(rows: Any) -> Iterator[np.ndarray]:
    """An array, or anything that slices like one, a few megabytes at a time."""
    count = max(1, BLOCK_VALUES // max(1, math.prod(rows.shape[1:])))
    return (np.asarray(rows[start : start + count]) for start in range(0, rows.shape[0], count))


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether one stored observation of this shape is an HWC image. Small grids count as vectors."""
    return len(shape) == 3 and min(shape[:2]) >= 16 and shape[2] <= 16


def is_stack(shape: tuple[int, ...]) -> bool:
    """Whether one observation of this shape is several images, with their channels first or last."""
    return len(shape) == 4 and (is_image(shape[1:]) or is_image((*shape[2:], shape[1])))


def could_be_image(shape: tuple[int, ...]) -> bool:
    """With its channels last, first or absent, or as a stack."""
    return is_stack(shape) or any(map(is_image, (shape, (*shape, 1), (*shape[1:], *shape[:1]))))


def overlaps(stacks: Any) -> bool:
    """Whether (N, K, ...) observations mostly hold the last K frames, as `FrameStackObservation` gives them."""
    first = np.asarray(stacks[:8])
    shared = [np.array_equal(before[1:], after[:-1]) for before, after in pairwise(first)]
    return 2 * sum(shared) >= len(shared)


def require_overlap(stacks: Any) -> None:
    if not overlaps(stacks):
        raise InputError(
            f"Observations of shape {stacks.shape[1:]} are several images, and not a stack of the latest frames; "
            "join their channels, or save each view under a name of its own, such as `obs/left`."
        )


def as_observations(values: Any, value_range: ValueRange | None = None, *, whole_recording: bool = False) -> np.ndarray:
    """(N, ...) observations in their stored form: HWC uint8 for images, finite float32 for all else.

    Without a `value_range`, these images' own values decide whether white is 1 or 255.
    """
    array = _as_numbers(values)
    require_finite(array)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim == 3 and is_image((*array.shape[1:], 1)):
        array = array[..., None]
    elif array.ndim == 4 and not is_image(array.shape[1:]) and is_image((*array.shape[2:], array.shape[1])):
        array = array.transpose(0, 2, 3, 1)
    if not is_image(array.shape[1:]):
        return array.astype(np.float32, copy=False)
    return as_levels(array, value_range or usual_range([array], whole_recording=whole_recording))


def _as_numbers(values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError("The observations differ in shape; give every step the same shape.") from error
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise InputError(f"Observations of type {array.dtype} and shape {array.shape} cannot be read; give numbers.")
    return array


def require_finite(rows: Any) -> None:
    """Refuse what is not finite as a float32."""
    start = 0
    for block in blocks(rows) if rows.dtype.kind == "f" else ():
        if not (finite := np.abs(block) <= np.finfo(np.float32).max).all():
            step = start + int(np.argwhere(~finite)[0, 0])
            raise InputError(f"Observation {step} holds NaN or infinity; remove or repair it.")
        start += len(block)
