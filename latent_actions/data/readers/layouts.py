"""Working out what the axes of an array of observations are, and saying so when that cannot be known."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latent_actions.data.episode import (
    as_observations,
    blocks,
    could_be_image,
    is_image,
    is_stack,
    overlaps,
    require_finite,
    require_overlap,
)
from latent_actions.data.levels import ValueRange, usual_range
from latent_actions.data.limits import require_frame_size, require_observation_size
from latent_actions.data.readers.context import ReadContext
from latent_actions.errors import InputError

USUAL_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class AxisSlice:
    """One episode or one parallel environment of a batched array, which is read only when it is sliced."""

    array: Any
    axis: int
    index: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.array.shape[: self.axis], *self.array.shape[self.axis + 1 :])

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.array[(rows, self.index) if self.axis else (self.index, rows)]


def step_shapes(observations: Any, columns: Mapping[str, Any], context: ReadContext) -> list[tuple[int, ...]]:
    """The shapes of the actions, rewards and flags, without the axes that lie within one action."""
    shapes = [column.shape for name, column in columns.items() if name != "actions"]
    if (actions := columns.get("actions")) is None:
        return shapes
    if context.action_space is not None and context.action_space.shape:
        is_vector = np.prod(actions.shape[1:]) == np.prod(context.action_space.shape)
        return [actions.shape[:1] if is_vector else actions.shape, *shapes]
    is_grid = len(actions.shape) == 2 < len(observations.shape)
    if is_grid and actions.dtype.kind == "f" and (np.asarray(actions[:64]) % 1 > 0).any():
        # These may be a vector for each step, or one number for each step of several episodes.
        if _plainly_images(observations):
            return [actions.shape[:1], *shapes]
        if observations.shape[:2] == (actions.shape[0], actions.shape[1] + 1):
            return shapes
    return [actions.shape, *shapes]


def leading_axes(array: Any, columns: Sequence[tuple[int, ...]]) -> str:
    """T, ET or TE. `columns` are the `step_shapes`."""
    shape = array.shape
    if len(shape) < 3:
        return "T"
    if len(shape) in (3, 5) and shape[1] == 1:  # As a vector environment of one copy returns them.
        return "TE"
    if is_stack(shape[1:]) and shape[0] > 1 and overlaps(_within_limits(array)):
        return "T"
    flat = [column for column in columns if np.prod(column[1:]) == 1]
    if columns and not flat:
        if shape[:2] == (columns[0][0], columns[0][1] + 1):
            return "ET"
        if shape[:2] == (columns[0][0] + 1, columns[0][1]):
            return "TE"
        if shape[:2] != columns[0][:2]:
            return "T"
    elif flat or _plainly_images(array):
        return "T"
    endings = {3: ("D", "HW"), 4: ("HW", "HWC"), 5: ("HWC", "DDDD")}.get(len(shape), ("D" * (len(shape) - 2), ""))
    single = f", or T{endings[1]} for one run" if len(shape) < 5 and not columns else ""
    raise InputError(
        f"Observations of shape {shape} can be read in several ways; give `layout`: ET{endings[0]} for episodes of "
        f"equal length or TE{endings[0]} for parallel environments{single}."
    )


def stack_of(array: Any, given: str | None) -> int | None:
    """How many images each of (T, ...) observations holds, if they are stacks."""
    return array.shape[1] if is_stack(array.shape[1:]) and not (given or "").endswith("DDDD") else None


def observation_blocks(array: Any, given: str | None, value_range: ValueRange | None) -> Iterator[np.ndarray]:
    """(T, ...) observations in their stored form, a few megabytes at a time. Of a stack, the newest image."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"Observations of type {array[:1].dtype} cannot be read; give numbers.")
    require_observation_size(array.shape[1:])
    if stack_of(array, given):
        require_overlap(_within_limits(array))
        array = AxisSlice(array, 1, array.shape[1] - 1)
    axes = _trailing_axes(array.shape[1:], given)
    if "H" in axes:
        require_frame_size(array.shape[1 + axes.index("H") :])
    else:
        require_finite(array)
    # One dark stretch must not decide the scale for itself.
    if "H" in axes and is_image((*array.shape[1 + axes.index("H") :][:2], 1)):
        value_range = value_range or usual_range(blocks(array), whole_recording=True)
    for block in blocks(array):
        if axes == "CHW":
            block = block.transpose(0, 2, 3, 1)
        elif "H" not in axes and could_be_image(block.shape[1:]):
            block = block.reshape(len(block), -1)
        yield as_observations(block, value_range)


def _within_limits(stacks: Any) -> Any:
    require_observation_size(stacks.shape[1:])
    return stacks


def _trailing_axes(shape: tuple[int, ...], given: str | None) -> str:
    if given is not None and len(axes := given.lstrip("ET")) == len(shape):
        return axes
    if len(shape) == 2 and is_image((*shape, 1)):
        return "HW"
    last, first = is_image(shape), is_image((*shape[1:], *shape[:1]))
    if last and first:
        raise InputError(f"Images of shape {shape} may have their channels first or last; give `layout` THWC or TCHW.")
    return "HWC" if last else "CHW" if first else "D" * len(shape)


def _plainly_images(array: Any) -> bool:
    shape = array.shape[1:]
    if len(shape) == 2:
        return is_image((*shape, 1)) and (array.dtype == np.uint8 or shape[0] == shape[1])
    return any(is_image(form) and form[2] in USUAL_CHANNELS for form in (shape, (*shape[1:], shape[0])))
