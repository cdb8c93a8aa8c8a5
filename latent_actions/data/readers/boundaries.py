"""Where the episodes of a table begin and end."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from latent_actions.data.episode import Ending
from latent_actions.data.readers.names import COLUMNS, FLAGS
from latent_actions.errors import InputError

NO_ROW = -1


@dataclass
class Boundaries:
    """Each attribute has an entry for each observation.

    Attributes:
        last: True on an episode's last row.
        steps: Which row of the actions and rewards goes with it, or `NO_ROW`.
        final_rows: Whether the table has a row more for each episode's observations than for its steps.
    """

    last: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    steps: np.ndarray
    final_rows: bool

    def ending(self, row: int) -> Ending:
        if self.terminated[row]:
            return "terminated"
        return "truncated" if self.truncated[row] else "unknown"

    def delay(self) -> None:
        """End each episode one row later."""
        for marks in (self.last, self.terminated, self.truncated):
            marks[:] = np.append(False, marks[:-1])

    def shifted_steps(self, shift: int) -> np.ndarray:
        """`steps`, where each action is stored `shift` rows after the observation that it was taken from."""
        episode = self.last.cumsum() - self.last
        rows = np.arange(len(episode)) + shift
        inside = rows.clip(0, len(episode) - 1)
        return np.where((inside == rows) & (episode[inside] == episode), self.steps[inside], NO_ROW)


def boundaries(
    table: Mapping[str, np.ndarray], lengths: Mapping[str, int], rows: int, has_next: bool, dones: str | None
) -> Boundaries:
    """From the flags, counters and extents in `table`, and the `lengths` of the columns that describe steps."""
    marks = _marks(table, {rows, *lengths.values()})
    sizes = {**lengths, **{name: len(mark) for name, mark in marks.items()}}
    steps = np.arange(min(lengths.values(), default=rows))
    final = None if has_next else _with_final_rows(marks, set(sizes.values()), rows)
    if final is not None:
        marks, ends = final
        steps = np.insert(steps, ends, NO_ROW) if len(steps) < rows else steps
    for name, size in sizes.items() if final is None else ():
        if size != rows and (has_next or size != rows - 1):
            raise InputError(
                f"There are {rows} observations and `{COLUMNS.get(name, [name])[0]}` has {size} entries; "
                "give one entry for each observation."
            )
    for name in (name for name in (*FLAGS, "known") if name in table and not np.isin(table[name], (0, 1)).all()):
        raise InputError(f"`{COLUMNS[name][0]}` holds values other than 0 and 1; give one true or false a row.")
    flags = {name: np.pad(mark, (0, rows - len(mark))) for name, mark in marks.items()}
    done, terminated, truncated = (flags.pop(name, np.zeros(rows, bool)) for name in FLAGS[1:])
    if dones is None and not has_next and done[0] and not done[-1]:
        raise InputError(
            "`dones` is set on the first row, so it may mark where episodes begin; give `dones` as first or last."
        )
    last = terminated | truncated
    for starts in flags.values():
        last |= np.roll(starts, -1)
    if dones != "first":
        last |= done
    if dones in ("first", "unknown"):
        last |= np.roll(done, -1)
    steps = np.pad(steps, (0, rows - len(steps)), constant_values=NO_ROW)
    return Boundaries(last, terminated, truncated, steps, final is not None)


def _marks(table: Mapping[str, np.ndarray], sizes: set[int]) -> dict[str, np.ndarray]:
    """The flags, and for each counter or extent the rows on which it begins an episode."""
    marks = {name: table[name] != 0 for name in FLAGS if name in table}
    if "episode" in table:
        episode = table["episode"]
        marks["episode"] = np.append(True, episode[1:] != episode[:-1])
    if (step := table.get("step")) is not None and (step[1:] > step[:-1]).sum() > 1.5 * (step[1:] < step[:-1]).sum():
        marks["step"] = np.append(True, step[1:] < step[:-1])
    for name in {"ends", "lengths"} & table.keys():
        values = table[name]
        if name == "ends" and len(values) in sizes and np.isin(values, (0, 1)).all():
            marks[name] = np.append(True, values[:-1] != 0)
            continue
        ends = (values if name == "ends" else values.cumsum()).astype(np.int64)
        if name == "ends" and ends[-1] not in sizes:  # They name each episode's last row, and not the one after.
            ends += 1
        if ends[-1] not in sizes or (np.diff(ends, prepend=0) < 1).any():
            raise InputError(
                f"`episode_{name}` does not divide the {max(sizes)} rows into episodes; correct it or leave it out."
            )
        marks[name] = np.isin(np.arange(ends[-1]), [0, *ends])
    return marks


def _with_final_rows(
    marks: dict[str, np.ndarray], sizes: set[int], rows: int
) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
    """If every episode has T steps and T + 1 observations: the marks by observation, and each episode's end by step."""
    steps = min(sizes, default=rows)
    if not 0 < steps < rows or not marks or sizes - {steps, rows}:
        return None
    per_frame = all(len(mark) == rows for mark in marks.values())
    size, begins = rows if per_frame else steps, {name for name in marks if name not in FLAGS[1:]}
    last = np.any([np.roll(mark, -(name in begins)) for name, mark in marks.items() if len(mark) == size], 0)
    last[-1] = True
    ends = np.flatnonzero(last) + 1
    if steps + len(ends) != rows:
        return None
    if per_frame:
        return marks, ends - np.arange(1, len(ends) + 1)
    # A flag on an episode's last step belongs to the observation that the step led to.
    padded = {
        name: np.roll(np.insert(mark, ends, False), name not in begins)
        for name, mark in marks.items()
        if len(mark) == steps
    }
    return marks | padded, ends
