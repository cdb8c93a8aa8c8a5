"""Where the episodes of a table begin and end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from latent_actions.data.episode import Ending
from latent_actions.data.readers.names import FLAGS, ROLES
from latent_actions.errors import InputError

NO_ROW = -1
OWN = ("episode", "step", "ends", "lengths")
INSTEAD = "name another array or none, as in `--roles {}=`."


@dataclass
class Boundaries:
    """Each attribute has an entry for each observation.

    Attributes:
        last: True on an episode's last row, by all but the flags until those are `follow`ed.
        own: The same by the file's own episodes alone, which are its groups, counters and extents.
        flagged: True where a flag says that the episode has ended.
        padding: True on the rows that are no part of any episode.
        steps: Which row of the actions and rewards goes with it, or `NO_ROW`.
        final_rows: Whether each episode's last observation is known to be there, in a row more or as a next one.
        whole: Whether the file says that the table is one episode.
    """

    last: np.ndarray
    own: np.ndarray
    flagged: np.ndarray
    padding: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    steps: np.ndarray
    final_rows: bool
    whole: bool = False

    def ending(self, row: int) -> Ending:
        if self.terminated[row]:
            return "terminated"
        return "truncated" if self.truncated[row] else "unknown"

    def ends(self) -> np.ndarray:
        """The last rows that another episode follows at once."""
        return np.flatnonzero(self.last[:-1] & ~self.padding[:-1] & ~self.padding[1:])

    def follow(self, jumps: Callable[[np.ndarray], np.ndarray]) -> None:
        """End episodes before any padding, and at those flags that mark an end.

        A flag that stays on, or that lies inside one of the file's own episodes, tells of success or of a time limit
        while the demonstration goes on. It marks an end only where the observations jump, and never if it is both.
        """
        closing = np.append(self.padding[1:], True)
        self.last |= self.padding | closing
        flagged = self.flagged & ~self.last
        goes_on = flagged & np.roll(self.flagged, -1)
        count, stays_on = (flagged & ~goes_on).sum(), (goes_on[1:] & goes_on[:-1]).any()
        outranked = (self.whole or self.own.sum() > 1) and (stays_on or count <= 2 * self.own.sum())
        flagged &= ~(goes_on & outranked)
        run_ends = np.flatnonzero(flagged & ~goes_on)
        # Among many lone flags, a run of them is episodes of one step, unless ends can be seen to jump.
        if (~self.flagged[run_ends - 1]).sum() > max(2, count / 5):
            stays_on &= jumps(run_ends).mean() > 0.5
        # One row between a run's only end and its padding is the observation that the last step led to.
        final = flagged & np.roll(closing, -1) & (count <= 1 and not self.final_rows)
        doubtful = np.flatnonzero(flagged & (outranked | goes_on & stays_on | final))
        ignored = doubtful[~jumps(doubtful)]
        flagged[ignored] = False
        self.delay(ignored[self.last[ignored + 1]])
        self.last |= flagged

    def delay(self, rows: np.ndarray) -> None:
        """Move what is marked on these rows to the next."""
        for marks in (self.last, self.terminated, self.truncated):
            moved, marks[rows] = marks[rows], False
            marks[rows + 1] |= moved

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
    table = {name: _as_flags(name, values, {rows, *lengths.values()}) for name, values in table.items()}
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
                f"There are {rows} observations and `{ROLES[name][0]}` has {size} entries; "
                f"give one entry for each observation, or {INSTEAD.format(name)}"
            )
    for name in (name for name in (*FLAGS, "known") if name in table and not np.isin(table[name], (0, 1)).all()):
        raise InputError(f"`{name}` holds values other than 0 and 1; give one flag a row, or {INSTEAD.format(name)}")
    flags = {name: np.pad(mark, (0, rows - len(mark))) for name, mark in marks.items()}
    done, terminated, truncated = (flags.pop(name, np.zeros(rows, bool)) for name in FLAGS[1:])
    if dones is None and not has_next and done[0] and not done[-1]:
        raise InputError(
            "`dones` is set on the first row, so it may mark where episodes begin; give `dones` as first or last."
        )
    own = np.any([np.arange(rows) == rows - 1, *(np.roll(flags[name], -1) for name in OWN if name in flags)], 0)
    begun = flags.get("starts", False) | done & (dones in ("first", "unknown"))
    last = own | np.roll(begun, -1) | done & (dones == "unknown")
    flagged = terminated | truncated | done & (dones in (None, "last"))
    steps, padding = np.pad(steps, (0, rows - len(steps)), constant_values=NO_ROW), np.zeros(rows, bool)
    if "valid" in table:  # A step's next observation is valid with it.
        valid = np.append(table["valid"], 0)[steps] != 0
        padding = ~(valid | np.roll(valid, 1)) if len(table["valid"]) < rows else table["valid"] == 0
    return Boundaries(last, own, flagged, padding, terminated, truncated, steps, has_next or final is not None)


def _as_flags(name: str, values: np.ndarray, sizes: set[int]) -> np.ndarray:
    """Flags may be given as the numbers of their rows, or as one value for the episode's end."""
    rows = min(sizes)
    if name not in FLAGS or not 0 < len(values) < rows - 1 or max(sizes) > rows + 1:
        return values
    if len(values) == 1 and values[0] in (0, 1) and name != "starts":
        return (np.arange(rows) == rows - 1) & bool(values[0])
    if (np.diff(values) > 0).all() and 0 <= values[0] <= values[-1] <= rows and values[-1] != 1:
        return np.isin(np.arange(rows), values - (name != "starts" and values[-1] == rows))
    return values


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
        if ends[-1] not in sizes or (np.diff(ends, prepend=0) < 0).any():
            raise InputError(f"`episode_{name}` does not divide the {max(sizes)} rows; {INSTEAD.format(name)}")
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
    lasts = {name: np.roll(mark, -(name in begins)) for name, mark in marks.items() if len(mark) == size}
    own = np.any([np.arange(size) == size - 1, *(lasts[name] for name in begins & lasts.keys())], 0)
    flagged = np.any([own, *lasts.values()], 0)
    # The flags may be outranked, or stay on for several rows.
    choices = (flagged, own, own | flagged & ~np.roll(flagged, -1))
    if (ends := next((np.flatnonzero(c) + 1 for c in choices if steps + c.sum() == rows), None)) is None:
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
