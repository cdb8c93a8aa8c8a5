"""What the names of a folder's frames say: their order, their times, and where episodes begin."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from latent_actions.data.readers.folders import EPISODE

GAP, JITTER = 1.6, 7
"""A gap is this many times the usual step in time, and beyond it by this many times the usual deviation."""
GAPS = "{count} gaps in time each end an episode ({examples}); `cut_threshold` 0 keeps them as steps."
CLOCK = re.compile(
    r"(?<!\d)((?:19|20)\d\d\D?[01]\d\D?[0-3]\d)\D{0,4}([0-2]\d)\D?([0-5]\d)\D?([0-5]\d)(?:\D?(\d+))?\D*$"
)
"""A date, a time of day and any fraction of a second, as in 2020_01_01_12_00_02_400."""
NUMBER = r"\d+(?:\.\d+)?"
TIME_FIRST = re.compile(r"^\D*\d+\.\d+[^\d.]+\d+\D*$")
"""As in 12.25_camera0."""
PAIR = re.compile(r"(.*?)(\d+)(?:([._,-])(\d+))?\D*", re.DOTALL)
"""A name's last number, or its last two if only one mark parts them."""


@dataclass(frozen=True)
class Numbering:
    """The frames of one folder.

    Attributes:
        order: The indices of the names, earliest first. The other attributes follow it.
        times: Each frame's number or time, if it has one.
        starts: The frames at which a count starts again, as with each episode in names like ep2_frame0.
    """

    order: Sequence[int]
    times: list[float | None]
    starts: list[int]


def numbering(names: Sequence[str]) -> Numbering:
    """`names` have no extension, and are in natural order."""
    if times := _clocked(names):
        return Numbering(sorted(range(len(names)), key=times.__getitem__), [*sorted(times)], [])
    numbers: list[list[float]] = [[int(number) for number in re.findall(r"\d+", name)] for name in names]
    order, timed = list(range(len(names))), _timed(names)
    if all(TIME_FIRST.search(name) for name in names):
        timed = [[float(number) for number in re.findall(NUMBER, name)] for name in names]
    if timed:
        order.sort(key=timed.__getitem__)
        numbers = sorted(timed)
    if all(numbers) and len({found[0] for found in numbers}) == len(names):
        # The first number is the frame's, as in frame7_action2.
        return Numbering(order, [found[0] for found in numbers], [])
    episodes = [re.findall(EPISODE, names[index]) for index in order]
    restarts = (len(a) == len(b) == 2 and b[1] <= a[1] for a, b in pairwise(numbers))
    starts = [i for i, restart in enumerate(restarts, 1) if restart or episodes[i] != episodes[i - 1]]
    return Numbering(order, [found[-1] if found else None for found in numbers], starts)


def gaps(times: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Those of `steps` that take much longer than is usual. Step t leads from `times[t]` to the next."""
    spans = np.diff(times.astype(np.float64))[steps]
    if not (spans > 0).any():
        return steps[:0]
    usual = np.median(spans[spans > 0])
    return steps[spans > max(GAP * usual, usual + JITTER * np.median(np.abs(spans[spans > 0] - usual)))]


def _clocked(names: Sequence[str]) -> list[float] | None:
    """The seconds at which the names were taken from a clock, unless what follows the second is a count."""
    found = [match.groups("0") for name in names if (match := CLOCK.search(name))]
    if len(set(found)) < len(names) or sum(int(b[4]) == int(a[4]) + 1 for a, b in pairwise(found)) > len(found) / 2:
        return None
    width, days = max(len(own[4]) for own in found), {day: n for n, day in enumerate(sorted({own[0] for own in found}))}
    return [((days[d] * 24 + int(h)) * 60 + int(m)) * 60 + int(s) + int(f) / 10**width for d, h, m, s, f in found]


def _timed(names: Sequence[str]) -> list[list[float]] | None:
    """Each name's numbers with the last two as one time. None if they are two counts.

    12.25 is a time unless the second number counts up from the start for each first one, and as times they would
    be uneven. 12_25 is a time only if it does not so count, and as times they are even.
    """
    pairs = [pair for name in names if (pair := PAIR.fullmatch(name))]
    marks = {pair[3] for pair in pairs} - {None}
    if len(pairs) < len(names) or len(marks) != 1:
        return None
    point, width = marks <= {".", ","}, max(len(pair[4] or "") for pair in pairs)
    fractions = [(pair[4] or "0") if point else (pair[4] or "").zfill(width) for pair in pairs]
    numbers = [
        [*map(int, re.findall(r"\d+", pair[1])), float(f"{pair[2]}.{fraction}")]
        for pair, fraction in zip(pairs, fractions, strict=True)
    ]
    seconds = [[int(pair[4] or 0) for pair in group] for _, group in groupby(pairs, lambda pair: pair.group(1, 2))]
    counted = all(min(second) <= 1 for second in seconds)
    steps = np.diff([found[-1] for found in sorted(numbers)])
    uneven = np.sum((steps == 0) | (steps > GAP * np.median(steps))) >= max(1, (len(seconds) - 1) / 2)
    return None if ((counted and uneven) if point else (counted or uneven)) else numbers
