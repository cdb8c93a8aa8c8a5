"""Cutting a table of named arrays, one row for each step, into episodes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from latent_actions.data.capture import Capture, join
from latent_actions.data.checks.precision import require_precise
from latent_actions.data.episode import Episode, blocks, could_be_image, is_image
from latent_actions.data.parts import Part, leaves
from latent_actions.data.readers import names
from latent_actions.data.readers.array_actions import stored_actions
from latent_actions.data.readers.boundaries import INSTEAD, NO_ROW, boundaries
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.layouts import AxisSlice, leading_axes, observation_blocks, stack_of, step_shapes
from latent_actions.data.readers.names import EXTENTS, FLAGS, Table
from latent_actions.data.readers.padding import padding, without_empty_rows
from latent_actions.data.readers.rows import Rows
from latent_actions.data.spool import spooled
from latent_actions.errors import InputError
from latent_actions.spaces.columns import only

STEP_COLUMNS = ("actions", "rewards", "known")
UNUSED = "Not used: {examples}. `keys` chooses the observations, and `roles` names any array, as in actions=NAME."
ONE_ROW = "{count} episodes have one row, so no transition, and were left out ({examples})."
NO_RESULT = "{count} steps end an episode and have no next observation, so were left out."
PADDING = "{count} rows are padding or were never filled ({examples}), and were left out."


def episodes_from_arrays(arrays: Table, source: str, context: ReadContext, *, whole: bool = False) -> Iterator[Episode]:
    """Row t holds an observation, the action taken from it, and whatever marks an episode's first or last row.

    Without `next_observations` the step out of an episode's last row has no known result, and is dropped.
    A table is `whole` if its file says that it is one episode.
    """
    found, roles = names.observed(arrays, context), names.named(arrays, names.COLUMNS)
    parts, following = ([arrays[name] for name in group] for group in (found.current, found.following))
    if len(lengths := {part.shape[:1] for part in parts}) > 1:
        longest = [key for key, part in zip(found.keys, parts, strict=True) if part.shape[:1] == max(lengths)]
        raise InputError(f"The observations' entries differ in length; choose `keys` among {', '.join(longest)}.")
    columns = {role: arrays[name] for role, name in roles.items() if _is_wanted(role, context)}
    endings = {role: columns.pop(role)[()].reshape(1) for role in FLAGS if role in columns and not columns[role].shape}
    for role, array in (*columns.items(), *(("observations", part) for part in (*parts, *following))):
        if not array.shape:
            raise InputError(f"`{role}` is a single value; give one row for each step, or {INSTEAD.format(role)}")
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
    for role, name in names.named(arrays, names.COUNTERS | EXTENTS).items():
        if name not in found.current and _fits(role, arrays[name], [widest, *columns.values()], len(leading)):
            roles[role], columns[role] = name, arrays[name]
    for role, name in names.named(arrays, names.SUCCESS).items():
        if name not in found.current and arrays[name].dtype.kind in "biuf" and _is_wanted(role, context):
            roles[role], endings[role] = name, np.atleast_1d(arrays[name][()])
    note_unused({*arrays} - {*found.current, *found.following, *roles.values()}, bool(found.keys), context)
    fit = partial(fitted_entries, origin=Capture(keys=found.keys), context=context)
    if leading == "T":
        yield from _episodes(parts, following, columns | endings, fit, source, context, whole)
        return
    axis, count = leading.index("E"), widest.shape[leading.index("E")]
    context.alone &= count == 1
    if "lengths" in columns:
        steps = np.arange(columns.get("actions", widest).shape[1 - axis])
        columns["valid"] = np.moveaxis(steps < np.reshape(columns.pop("lengths")[:], (-1, 1)), 0, axis)
    for name, array in (*columns.items(), *(("observations", part) for part in parts)):
        if array.shape[axis : axis + 1] != (count,) and (count > 1 or name == "observations"):
            raise InputError(f"`{name}` of shape {array.shape} does not fit the layout {leading}; check `layout`.")
    for index in range(count):
        slices = [[AxisSlice(part, axis, index) for part in group] for group in (parts, following)]
        own = {
            name: AxisSlice(array, axis, index) if len(array.shape) > 1 and array.shape[axis] == count else array
            for name, array in columns.items()
        }
        if (flags := endings.get("success")) is not None and flags.shape[along := axis % flags.ndim] == count:
            own["success"] = flags.take([index], along)
        for episode in _episodes(slices[0], slices[1], own, fit, source, context):
            yield replace(episode, first_frame=None) if count > 1 else episode


def episodes_from_frames(frames: np.ndarray, columns: Table, source: str, context: ReadContext) -> Iterator[Episode]:
    """As `episodes_from_arrays`, for observations that are fitted already, and `columns` named by their roles."""
    wanted = {role: c for role, c in columns.items() if _is_wanted(role, context)}
    return _episodes([frames], [], wanted, lambda parts: parts[0], source, context)


def fitted_entries(parts: Sequence[Any], origin: Capture, context: ReadContext) -> np.ndarray:
    """One array of observations, or the entries of a Dict joined."""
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
    for part in parts if fitted.dtype.kind == "f" else ():
        require_precise(part)
    return fitted


def note_unused(unused: set[str], has_keys: bool, context: ReadContext) -> None:
    """Entries that `keys` passes over were left out on purpose."""
    chosen = (*names.OBSERVATIONS, *names.NEXT_OBSERVATIONS) if has_keys and context.keys else ()
    if groups := sorted({re.sub("/.*", "/", name) for name in unused if not names.is_among(name, chosen)}):
        context.note(UNUSED, 1, ", ".join(groups))


def _is_wanted(role: str, context: ReadContext) -> bool:
    return not (context.options.no_actions and role in (*STEP_COLUMNS, "success"))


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
        return (axes == 1 or (role == "lengths" and len(array.shape) == 1)) and array.dtype.kind in "biuf"
    numbers = array.dtype.kind in {"episode": "biufSU", "valid": "biuf"}.get(role, "iuf")
    return numbers and any(array.shape[:axes] == other.shape[:axes] for other in others)


def _episodes(
    parts: Sequence[Any],
    next_parts: Sequence[Any],
    columns: Table,
    fit: Callable[[Sequence[Any]], np.ndarray],
    source: str,
    context: ReadContext,
    whole: bool = False,
) -> Iterator[Episode]:
    rows = parts[0].shape[0]
    if rows == 0:
        return
    table = {name: _column(name, column) for name, column in columns.items() if name != "success"}
    lengths = {name: len(table[name]) for name in STEP_COLUMNS if name in table}
    marks = replace(boundaries(table, lengths, rows, bool(next_parts), context.dones), whole=whole)
    batched = isinstance(parts[0], AxisSlice)
    parts, next_parts = ([without_empty_rows(part, marks.padding) for part in group] for group in (parts, next_parts))
    observations, following = fit(parts), fit(next_parts) if next_parts else None
    if context.options.cut_threshold:
        marks.padding |= padding(observations, following, marks, batched=batched, ragged=context.ragged)
    context.note_rows(PADDING, np.flatnonzero(marks.padding), source)
    run = Rows(observations, marks, source, context)
    is_step = run.in_turn(table.get("step")) if following is None else run.leading_to(following)
    if following is None and lengths and not context.options.action_shift:
        context.remark(NO_RESULT, int((~is_step & ~marks.padding & (marks.steps != NO_ROW)).sum()))
    context.shifted = True
    steps = _steps(table, np.where(is_step, marks.shifted_steps(context.options.action_shift or 0), NO_ROW), context)
    edges = np.append(0, np.flatnonzero(marks.last) + 1)
    spans = np.column_stack([edges[:-1], edges[1:]])[~marks.padding[edges[:-1]]].tolist()
    for (first, stop), success in zip(spans, _successes(columns.get("success"), spans, marks.steps), strict=True):
        # Only an episode's first and last rows can be other than steps.
        start, count = first + int(is_step[first:stop].argmax()), int(is_step[first:stop].sum())
        if not count:
            context.note(ONE_ROW, following is None and context.dones != "unknown", f"{source} at row {first}")
            continue
        frames = observations[start : min(start + count + 1, stop)]
        if following is not None and len(frames) == count:
            frames = spooled(chain(blocks(frames), [following[stop - 1 : stop]]))
        own: dict[str, Any] = {name: column[start : start + count] for name, column in steps.items()}
        yield Episode(frames, **own, ending=marks.ending(stop - 1), source=source, first_frame=start, success=success)


def _successes(flags: Any, spans: list[list[int]], steps: np.ndarray) -> list[bool | None]:
    """Whether each episode has one set, among flags for every episode, row or step. Any others say nothing."""
    flags = np.ravel(() if flags is None else flags) > 0
    if len(flags) == len(spans):
        return flags.tolist()
    if len(flags) != len(steps) and 0 < len(flags) == steps.max() + 1:
        flags = flags[steps] & (steps != NO_ROW)
    return [bool(flags[first:stop].any()) if len(flags) == len(steps) else None for first, stop in spans]


def _column(name: str, column: Any) -> np.ndarray:
    if name == "actions":
        return np.array(column[:])
    if name != "episode" and (np.prod(column.shape[1:]) != 1 or column.dtype.kind not in "biuf"):
        cure = f"give one number a row, or {INSTEAD.format(name)}"
        raise InputError(f"`{name}` is {column.dtype} of shape {column.shape}; {cure}")
    values = np.array(column[:]).reshape(-1)
    return np.fmax(values, 0) if name in (*FLAGS, "valid") else values  # They too are padded, with -1 or NaN.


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
