"""Cutting a table of named arrays, one row for each step, into episodes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from latent_actions.data.capture import Capture, join
from latent_actions.data.checks.precision import LOST, lost_steps
from latent_actions.data.episode import Episode, blocks, could_be_image, is_image
from latent_actions.data.parts import Part, leaves
from latent_actions.data.readers import autoreset
from latent_actions.data.readers.array_actions import stored_actions
from latent_actions.data.readers.boundaries import NO_ROW, Boundaries, boundaries
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.frame_names import GAP
from latent_actions.data.readers.layouts import AxisSlice, leading_axes, observation_blocks, stack_of, step_shapes
from latent_actions.data.readers.names import (
    COLUMNS,
    COUNTERS,
    EXTENTS,
    NEXT_OBSERVATIONS,
    OBSERVATIONS,
    Table,
    is_among,
    named,
    observed,
)
from latent_actions.data.spool import spooled
from latent_actions.errors import InputError
from latent_actions.spaces.columns import only

STEP_COLUMNS = ("actions", "rewards", "known")
UNUSED = "Not used: {examples}. `keys` chooses the observations, and the manual lists the names that are known."
ONE_ROW = "{count} episodes have one row, so no transition, and were left out ({examples})."
NO_RESULT = "{count} steps end an episode and have no next observation, so were left out."
RESETS = "{count} steps are a vector environment's resets ({examples}), and were left out; `autoreset` changes that."
GAPS = "{count} gaps in the count of steps ({examples}); each is kept as one transition, though it may span several."
EITHER = (
    "The next observations run on over an episode's end ({examples}), so a step on one side of it is a reset. Both "
    "were left out, {count} in all; give `autoreset` to say which it is."
)


def episodes_from_arrays(
    arrays: Table, source: str, context: ReadContext, dones: str | None = None, unused: Iterable[str] = ()
) -> Iterator[Episode]:
    """Row t holds an observation, the action taken from it, and whatever marks an episode's first or last row.

    Without `next_observations` the step out of an episode's last row has no known result, and is dropped.
    """
    found, names = observed(arrays, context), named(arrays, COLUMNS)
    parts, following = ([arrays[name] for name in group] for group in (found.current, found.following))
    unwanted = STEP_COLUMNS if context.options.no_actions else ()
    columns = {role: arrays[name] for role, name in names.items() if role not in unwanted}
    if any(not array.shape for array in (*parts, *following, *columns.values())):
        raise InputError("One of its arrays is a single value; give one row for each step.")
    if [part.shape for part in following] not in ([], [part.shape for part in parts]):
        raise InputError(
            f"The observations have shape {parts[0].shape} and the next observations {following[0].shape}; "
            "give one of each for every step."
        )
    layout, widest = context.options.layout, max(parts, key=lambda part: len(part.shape))
    if layout and len(layout) != len(widest.shape):
        raise InputError(f"The layout {layout} does not fit observations of shape {widest.shape}; name every axis.")
    if layout or _is_one_run(widest.shape, context):
        leading = (layout or "T").rstrip("DCHW")
    else:
        leading = leading_axes(widest, step_shapes(widest, columns, context))
    for role, name in named(arrays, COUNTERS | EXTENTS).items():
        if name not in found.current and _fits(role, arrays[name], [widest, *columns.values()], len(leading)):
            names[role], columns[role] = name, arrays[name]
    note_unused({*arrays, *unused} - {*found.current, *found.following, *names.values()}, bool(found.keys), context)
    fit = partial(fitted_entries, origin=Capture(keys=found.keys), context=context)
    dones = context.options.dones or dones
    if leading == "T":
        yield from _episodes(parts, following, columns, fit, source, context, dones)
        return
    axis, count = leading.index("E"), widest.shape[leading.index("E")]
    for name, array in (*columns.items(), *(("observations", part) for part in parts)):
        if array.shape[axis : axis + 1] != (count,) and (count > 1 or name == "observations"):
            raise InputError(f"`{name}` of shape {array.shape} does not fit the layout {leading}; check `layout`.")
    for index in range(count):
        slices = [[AxisSlice(part, axis, index) for part in group] for group in (parts, following)]
        own = {
            name: AxisSlice(array, axis, index) if len(array.shape) > 1 and array.shape[axis] == count else array
            for name, array in columns.items()
        }
        for episode in _episodes(slices[0], slices[1], own, fit, source, context, dones):
            yield replace(episode, first_frame=None) if count > 1 else episode


def episodes_from_frames(frames: np.ndarray, columns: Table, source: str, context: ReadContext) -> Iterator[Episode]:
    """As `episodes_from_arrays`, for observations that are fitted already, and `columns` named by their roles."""
    wanted = {role: c for role, c in columns.items() if not (context.options.no_actions and role in STEP_COLUMNS)}
    return _episodes([frames], [], wanted, lambda parts: parts[0], source, context, None)


def fitted_entries(parts: Sequence[Any], origin: Capture, context: ReadContext) -> np.ndarray:
    """One array of observations, or the entries of a Dict joined."""
    if len({part.shape[0] for part in parts}) > 1:
        raise InputError(f"The entries {', '.join(origin.keys)} differ in length; give each a row for every step.")
    layout, value_range = context.options.layout, context.value_range
    origin = replace(origin, stack=origin.stack or max(stack_of(part, layout) or 0 for part in parts) or None)

    def fit(batch: np.ndarray) -> np.ndarray:
        return context.settle(batch.shape[1:], origin).fit(batch)

    if len(parts) == 1:
        fitted = context.fitted(observation_blocks(parts[0], layout, value_range), origin)
    else:
        entries = [spooled(observation_blocks(part, layout, value_range)) for part in parts]
        edges = np.cumsum([0, *map(len, blocks(max(entries, key=lambda entry: entry.size)))])
        fitted = spooled(join([entry[a:b] for entry in entries], fit) for a, b in pairwise(edges))
        # Vectors alone and images alone need no telling apart.
        if not (
            context.capture.parts or all(e.ndim == 2 for e in entries) or all(is_image(e.shape[1:]) for e in entries)
        ):
            shapes = zip(origin.keys, (part.shape[1:] for part in parts), entries, strict=True)
            found = (Part(key, s, flat=could_be_image(s) and not is_image(e.shape[1:])) for key, s, e in shapes)
            context.capture = replace(context.capture, parts=tuple(found))
    for lost in filter(None, map(lost_steps, parts if fitted.dtype.kind == "f" else ())):
        context.note(LOST, 1, lost)
    return fitted


def note_unused(names: set[str], has_keys: bool, context: ReadContext) -> None:
    """Entries that `keys` passes over were left out on purpose."""
    chosen = (*OBSERVATIONS, *NEXT_OBSERVATIONS) if has_keys and context.keys else ()
    if groups := sorted({re.sub("/.*", "/", name) for name in names if not is_among(name, chosen)}):
        context.note(UNUSED, 1, ", ".join(groups))


def _is_one_run(shape: tuple[int, ...], context: ReadContext) -> bool:
    """Whether the rows are known to have the shape of one observation."""
    known = [part.shape for part in context.like.capture.parts] if context.like else []
    if context.observation_space is not None:
        known += [part.shape or () for _, part in leaves(context.observation_space)]
    return shape[1:] in known and shape[1:2] != (1,)


def _fits(role: str, array: Any, others: list[Any], axes: int) -> bool:
    if not array.shape or np.prod(array.shape[axes:]) != 1 or not np.prod(array.shape):
        return False
    if role in EXTENTS:
        return axes == 1 and array.dtype.kind in "biuf"
    numbers = array.dtype.kind in ("biufSU" if role == "episode" else "iuf")
    return numbers and any(array.shape[:axes] == other.shape[:axes] for other in others)


def _episodes(
    parts: Sequence[Any],
    next_parts: Sequence[Any],
    columns: Table,
    fit: Callable[[Sequence[Any]], np.ndarray],
    source: str,
    context: ReadContext,
    dones: str | None,
) -> Iterator[Episode]:
    rows = parts[0].shape[0]
    if rows == 0:
        return
    table = {name: _column(name, column) for name, column in columns.items()}
    lengths = {name: len(table[name]) for name in STEP_COLUMNS if name in table}
    marks = boundaries(table, lengths, rows, bool(next_parts), dones)
    observations, following = fit(parts), fit(next_parts) if next_parts else None
    _note_gaps(table, marks, source, context)
    if following is not None:
        is_step = _steps_between(observations, following, marks, source, context)
    else:
        if not marks.final_rows and dones in (None, "last"):
            _restore_final_observations(observations, marks, source, context)
        is_step = ~np.append(marks.last[:-1], True)
        if lengths and not context.options.action_shift:
            context.remark(NO_RESULT, int((~is_step & (marks.steps != NO_ROW)).sum()))
    marks.last[-1] = context.shifted = True
    steps = _steps(table, np.where(is_step, marks.shifted_steps(context.options.action_shift or 0), NO_ROW), context)
    for first, stop in pairwise([0, *(np.flatnonzero(marks.last) + 1).tolist()]):
        # Only an episode's first and last rows can be other than steps.
        start, count = first + int(is_step[first:stop].argmax()), int(is_step[first:stop].sum())
        if not count:
            context.note(ONE_ROW, following is None and dones != "unknown", f"{source} at row {first}")
            continue
        frames = observations[start : min(start + count + 1, stop)]
        if following is not None and len(frames) == count:
            frames = spooled(chain(blocks(frames), [following[stop - 1 : stop]]))
        own = {name: column[start : start + count] for name, column in steps.items()}
        yield Episode(frames, **own, ending=marks.ending(stop - 1), source=source, first_frame=start)  # type: ignore[arg-type]


def _note_gaps(table: dict[str, np.ndarray], marks: Boundaries, source: str, context: ReadContext) -> None:
    if (step := table.get("step")) is not None and len(step) == len(marks.last):
        moves = np.diff(step.astype(np.float64)) * ~marks.last[:-1]
        if (moves > 0).any() and len(rows := np.flatnonzero(moves > GAP * np.median(moves[moves > 0]))):
            context.note(GAPS, len(rows), f"{source} at row {rows[0] + 1}")


def _column(name: str, column: Any) -> np.ndarray:
    if name == "actions":
        return np.array(column[:])
    if name != "episode" and (np.prod(column.shape[1:]) != 1 or column.dtype.kind not in "biuf"):
        raise InputError(f"`{COLUMNS[name][0]}` is {column.dtype} of shape {column.shape}; give one number a row.")
    return np.array(column[:]).reshape(-1)


def _steps(table: dict[str, np.ndarray], rows: np.ndarray, context: ReadContext) -> dict[str, np.ndarray]:
    """The action and reward that go with each observation, from those `rows` of the table."""
    steps, present = {}, rows != NO_ROW
    if "rewards" in table and present.any():
        steps["rewards"] = np.where(present, table["rewards"][rows], 0)
    if "actions" in table:
        used = np.zeros(len(table["actions"]), bool)
        used[rows[present]] = table["known"][rows[present]] != 0 if "known" in table else True
        if stored := stored_actions(table["actions"], used, context):
            known = stored[1][rows] & present
            steps |= {"actions": only(stored[0][rows], known), "known": known}
    return steps


def _steps_between(
    observations: np.ndarray, following: np.ndarray, marks: Boundaries, source: str, context: ReadContext
) -> np.ndarray:
    """Which rows are steps and not resets. Also ends an episode wherever a next observation is not the next row's."""
    is_step, mode = np.ones(len(observations), bool), context.autoreset
    pairs = zip(blocks(following[:-1]), blocks(observations[1:]), strict=True)
    runs_on = np.concatenate([np.empty(0, bool), *((a == b).reshape(len(a), -1).all(1) for a, b in pairs)])
    flagged = np.flatnonzero(marks.last[:-1])
    marks.last[:-1] |= ~runs_on
    ends = flagged[runs_on[flagged]]
    # Where an environment has few states, an episode may begin in the last one's final state by chance.
    if mode == "disabled" or not len(ends) or (mode is None and len(ends) < 0.9 * len(flagged)):
        return is_step
    mode = context.autoreset = mode or autoreset.logged_mode(observations, following, ends)
    if mode != "next-step":
        is_step[ends] = False
    if mode == "same-step":
        is_step[-1] &= not marks.last[-1]
    else:
        is_step[ends + 1] = False
    context.note(RESETS if mode else EITHER, int((~is_step).sum()), f"{source} at row {is_step.argmin()}")
    return is_step


def _restore_final_observations(observations: np.ndarray, marks: Boundaries, source: str, context: ReadContext) -> None:
    """In `next-step` mode, the row after an episode's last step holds the observation that the step led to."""
    ends = np.flatnonzero(marks.last[:-1])
    context.autoreset = context.autoreset or autoreset.implied_mode(observations, ends)
    if context.autoreset == "next-step" and len(ends):
        marks.delay()
        marks.steps[ends + 1] = NO_ROW
        context.note(RESETS, len(ends), f"{source} at row {ends[0] + 1}")
