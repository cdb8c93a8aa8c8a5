"""Two sets of the scoreboard's results side by side, such as those from before and after a change."""

from collections.abc import Mapping

from benchmarks.harness import Row
from benchmarks.manual import provenance, table
from benchmarks.scoreboard.cells import ABSENT, Cell, cells_of, formatted, mean_return
from benchmarks.scoreboard.entries import OURS, Entry
from benchmarks.tasks import TASKS

Pair = tuple[Cell, Cell]


def comparison(before: Mapping[str, Row], after: Mapping[str, Row]) -> str:
    """Only the jobs that both have are compared, so that both sides have the same seeds."""
    shared = before.keys() & after.keys()
    sides = [{name: rows[name] for name in shared} for rows in (before, after)]
    old, new = map(cells_of, sides)
    pairs = {entry: (old[entry], new[entry]) for entry in sorted(old, key=lambda entry: list(TASKS).index(entry.task))}
    headings = ["", "seeds", "return, before", "after", "change", "normalised", "actions", "seconds", "ratio"]
    totals = (
        _total(
            title,
            [pair for entry, pair in pairs.items() if entry.method == OURS and TASKS[entry.task].images == images],
        )
        for title, images in (("vectors", False), ("images", True))
    )
    parts = [
        f"Before: {provenance(sides[0])}\nAfter: {provenance(sides[1])}",
        table(headings, (_line(*item) for item in pairs.items())),
        table(["ours", "rows", "mean normalised return", "seconds in all", "ratio"], totals),
    ]
    if missing := sorted(before.keys() - shared):
        parts.append(f"Run only before: {', '.join(missing)}.")
    return "\n\n".join(parts)


def change(old: Cell, new: Cell) -> str:
    """Whether the return moved by more than the earlier one's interval. A further failure is always worse."""
    if new.failures != old.failures:
        return "worse" if new.failures > old.failures else "better"
    earlier, later, interval = old.mean("return"), new.mean("return"), old.mean("interval") or 0.0
    if earlier is None or later is None or abs(later - earlier) <= interval:
        return ""
    return "worse" if later < earlier else "better"


def _line(entry: Entry, pair: Pair) -> list[object]:
    return [
        entry.name.rpartition("/")[0],
        len(pair[0].rows),
        *(cell.raw_return() for cell in pair),
        change(*pair),
        " → ".join(formatted(cell.normalised) for cell in pair),
        " → ".join(cell.action_score() for cell in pair),
        *_seconds([pair]),
    ]


def _total(title: str, pairs: list[Pair]) -> list[object]:
    played = [pair for pair in pairs if None not in (pair[0].normalised, pair[1].normalised)]
    returns = (formatted(mean_return(pair[side] for pair in played), ".3f") for side in (0, 1))
    return [title, len(pairs), " → ".join(returns), *_seconds(pairs)]


def _seconds(pairs: list[Pair]) -> list[str]:
    """The sums over the pairs that finished on both sides, and their ratio."""
    finished = [times for pair in pairs if None not in (times := [cell.mean("cpu seconds") for cell in pair])]
    if not finished:
        return [ABSENT, ABSENT]
    old, new = map(sum, zip(*finished, strict=True))
    return [f"{old:.0f} → {new:.0f}", f"{new / old:.2f}"]
