"""Cutting a table of named arrays, one row for each step, into episodes.

An array is anything with `shape`, `dtype` and slicing, so that it can stay on disk. The entries of Dict observations
are named like `obs/camera`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from latent_actions.data.capture import Capture, join
from latent_actions.data.episode import Ending, Episode, blocks
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.layouts import AxisSlice, leading_axes, observation_blocks, stack_of
from latent_actions.data.spool import spooled
from latent_actions.errors import InputError
from latent_actions.spaces.columns import as_actions

OBSERVATIONS = ("observations", "obs", "observation", "states", "state")
NEXT_OBSERVATIONS = tuple(f"next_{name}" for name in OBSERVATIONS)
COLUMNS = {
    "actions": ("actions", "acts", "action"),
    "rewards": ("rewards", "rews", "reward"),
    "starts": ("episode_starts", "is_first"),
    "dones": ("dones", "done", "is_last"),
    "terminated": ("terminals", "terminated", "terminations", "terminal"),
    "truncated": ("timeouts", "truncated", "truncations", "timeout"),
}
FLAGS = ("starts", "dones", "terminated", "truncated")
UNNAMED = "arr_0"
Table = Mapping[str, Any]


def is_known(name: str, context: ReadContext) -> bool:
    """Whether an array of this name has a part in a table."""
    known = (*OBSERVATIONS, *NEXT_OBSERVATIONS, *chain(*COLUMNS.values()), *context.keys, UNNAMED)
    return name in known or re.split("[/.]", name)[0] in known


def episodes_from_arrays(
    arrays: Table, source: str, context: ReadContext, dones: str | None = None
) -> Iterator[Episode]:
    """Row t holds an observation, the action taken from it, and flags that mark an episode's first or last row.

    Without `next_observations` the step out of an episode's last row has no known result, and is dropped.
    """
    keys, parts, following = _observations(arrays, context)
    unwanted = ("actions", "rewards") if context.options.no_actions else ()
    columns = {
        name: arrays[key]
        for name, names in COLUMNS.items()
        for key in reversed(names)
        if key in arrays and name not in unwanted
    }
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
    leading = leading_axes(widest, [column.shape for column in columns.values()], layout)
    origin, dones = Capture(keys=keys), context.options.dones or dones
    if leading == "T":
        yield from _episodes(parts, following, columns, origin, source, context, dones)
        return
    axis, count = leading.index("E"), widest.shape[leading.index("E")]
    for name, array in (*columns.items(), *(("observations", part) for part in parts)):
        if array.shape[axis : axis + 1] != (count,) and (count, len(array.shape)) != (1, 1):
            raise InputError(f"`{name}` of shape {array.shape} does not fit the layout {leading}; check `layout`.")
    for index in range(count):
        slices = [[AxisSlice(part, axis, index) for part in group] for group in (parts, following)]
        own = {
            name: AxisSlice(array, axis, index) if len(array.shape) > 1 else array for name, array in columns.items()
        }
        for episode in _episodes(slices[0], slices[1], own, origin, source, context, dones):
            yield replace(episode, first_frame=None) if count > 1 else episode


def fitted_entries(parts: Sequence[Any], origin: Capture, context: ReadContext) -> np.ndarray:
    """One array of observations, or the entries of a Dict joined."""
    if len({part.shape[0] for part in parts}) > 1:
        raise InputError(f"The entries {', '.join(origin.keys)} differ in length; give each a row for every step.")
    layout, value_range = context.options.layout, context.value_range
    origin = replace(origin, stack=origin.stack or stack_of(parts[0], layout))
    if len(parts) == 1:
        return context.fitted(observation_blocks(parts[0], layout, value_range), origin)
    entries = [spooled(observation_blocks(part, layout, value_range)) for part in parts]
    edges = np.cumsum([0, *map(len, blocks(max(entries, key=lambda entry: entry.size)))])
    return context.fitted((join([entry[start:stop] for entry in entries]) for start, stop in pairwise(edges)), origin)


def _observations(arrays: Table, context: ReadContext) -> tuple[tuple[str, ...], list[Any], list[Any]]:
    """The chosen keys, their arrays, and those of the next observations."""

    def under(names: Sequence[str]) -> dict[str, Any]:
        for name in names:
            found = {key[len(name) + 1 :]: arrays[key] for key in sorted(arrays) if re.match(f"{name}($|[/.])", key)}
            if found:
                return found
        return {}

    entries, following, keys = under(OBSERVATIONS), under(NEXT_OBSERVATIONS), context.keys
    if keys and all(key in arrays for key in keys) and not all(key in entries for key in keys):
        entries, following = dict(arrays), {key: arrays[f"next_{key}"] for key in keys if f"next_{key}" in arrays}
    elif "" in entries and not context.options.keys:
        return (), [entries[""]], [following[""]] if "" in following else []
    elif list(arrays) == [UNNAMED]:
        return (), [arrays[UNNAMED]], []
    if not entries:
        raise InputError(
            f"There is no array named `observations` or `obs` among {sorted(arrays)}; name the one to use with `keys`."
        )
    keys = keys or tuple(entries)
    if missing := [key for key in keys if key not in entries]:
        offered = [key for key in entries if key] or sorted(arrays)
        raise InputError(f"The observations have no entry {missing[0]!r}; choose `keys` among {', '.join(offered)}.")
    numeric = [key for key in keys if entries[key].dtype.kind in "biuf"]
    if numeric and (others := [key for key in keys if key not in numeric]):
        raise InputError(
            f"The observations' entry {others[0]!r} does not hold numbers; choose `keys` among {', '.join(numeric)}."
        )
    complete = all(key in following for key in keys)
    return keys, [entries[key] for key in keys], [following[key] for key in keys] if complete else []


def _episodes(
    parts: Sequence[Any],
    next_parts: Sequence[Any],
    columns: Table,
    origin: Capture,
    source: str,
    context: ReadContext,
    dones: str | None,
) -> Iterator[Episode]:
    rows = parts[0].shape[0]
    if rows == 0:
        return
    table = {name: _column(name, column) for name, column in columns.items()}
    if not next_parts:
        table = _with_final_rows(table, rows)
    for name, column in table.items():
        if len(column) != rows and (next_parts or len(column) != rows - 1):
            raise InputError(
                f"There are {rows} observations and `{COLUMNS[name][0]}` has {len(column)} entries; "
                "give one entry for each observation."
            )
    flags = {name: _flags(name, table.get(name, np.empty(0)), rows) for name in FLAGS}
    if dones is None and not next_parts and flags["dones"][0] and not flags["dones"][-1]:
        raise InputError(
            "`dones` is set on the first row, so it may mark where episodes begin; give `dones` as first or last."
        )
    last = flags["terminated"] | flags["truncated"] | np.roll(flags["starts"], -1)
    if dones != "first":
        last |= flags["dones"]
    if dones in ("first", "unknown"):
        last |= np.roll(flags["dones"], -1)
    observations = fitted_entries(parts, origin, context)
    following = fitted_entries(next_parts, origin, context) if next_parts else None
    if following is not None and rows > 1:
        pairs = zip(blocks(following[:-1]), blocks(observations[1:]), strict=True)
        last[:-1] |= np.concatenate([(a != b).reshape(len(a), -1).any(1) for a, b in pairs])
    last[-1] = True
    for start, stop in pairwise([0, *(np.flatnonzero(last) + 1)]):
        frames = observations[start:stop]
        if following is not None:
            frames = spooled(chain(blocks(frames), [following[stop - 1 : stop]]))
        if len(frames) > 1:
            steps = {
                name: table[name][start : start + len(frames) - 1] for name in ("actions", "rewards") if name in table
            }
            yield Episode(frames, **steps, ending=_ending(flags, stop - 1), source=source, first_frame=start)  # type: ignore[arg-type]


def _column(name: str, column: Any) -> np.ndarray:
    if name == "actions" and np.prod(column.shape[1:]) != 1:
        raise InputError(
            f"Actions of shape {column.shape} are not discrete; give one index for each step, or `no_actions`."
        )
    if np.prod(column.shape[1:]) != 1 or column.dtype.kind not in "biuf":
        raise InputError(f"`{COLUMNS[name][0]}` is {column.dtype} of shape {column.shape}; give one number a row.")
    values = np.array(column[:]).reshape(-1)
    return as_actions(values)[0] if name == "actions" else values


def _with_final_rows(table: dict[str, np.ndarray], rows: int) -> dict[str, np.ndarray]:
    """Where every episode has T steps and T + 1 observations, give each final observation a row in `table` too."""
    steps = min(map(len, table.values()), default=rows)
    marks = {name: table[name] != 0 for name in FLAGS if name in table and steps}
    per_frame = {name: len(mark) == rows for name, mark in marks.items()}
    if (
        steps >= rows
        or not marks
        or len(set(per_frame.values())) > 1
        or {len(c) for c in table.values()} - {steps, rows}
    ):
        return table
    last = np.any([np.roll(mark, -1) if name == "starts" else mark for name, mark in marks.items()], 0)
    last[-1] = True
    ends = np.flatnonzero(last) + 1
    if steps + len(ends) != rows:
        return table
    if all(per_frame.values()):
        ends = ends - np.arange(1, len(ends) + 1)
    padded = {name: np.insert(column, ends, 0) if len(column) == steps else column for name, column in table.items()}
    # A flag on an episode's last step belongs to the observation that the step led to.
    return padded | {name: np.roll(padded[name], 1) for name in marks if name != "starts" and not per_frame[name]}


def _flags(name: str, column: np.ndarray, rows: int) -> np.ndarray:
    if not np.isin(column, (0, 1)).all():
        raise InputError(f"`{COLUMNS[name][0]}` holds values other than 0 and 1; give one true or false a row.")
    return np.pad(column != 0, (0, rows - len(column)))


def _ending(flags: dict[str, np.ndarray], row: int) -> Ending:
    if flags["terminated"][row]:
        return "terminated"
    return "truncated" if flags["truncated"][row] else "unknown"
