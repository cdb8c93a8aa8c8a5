"""The seeds of one task, method and number of labels, taken together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from statistics import mean

from benchmarks.harness import Row, succeeded
from benchmarks.scoreboard.entries import Entry

ABSENT = "–"


@dataclass(frozen=True)
class Cell:
    """A failed run counts as random play in the normalised return, and is left out of every other figure."""

    rows: tuple[Row, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def failures(self) -> int:
        return sum(not succeeded(row) for row in self.rows)

    @property
    def normalised(self) -> float | None:
        """None where there is no run, or no environment to play in."""
        if not self.failures and self.mean("normalised") is None:
            return None
        return mean(row.get("normalised", 0.0) for row in self.rows)

    def mean(self, key: str) -> float | None:
        values = [row[key] for row in self.rows if key in row]
        return mean(values) if values else None

    def figure(self, key: str, spec: str = ".2f") -> str:
        return self._marked(formatted(self.mean(key), spec))

    def action_score(self) -> str:
        return self.figure("accuracy" if self.mean("R²") is None else "R²")

    def raw_return(self) -> str:
        """With the interval of one seed's episodes."""
        value, interval = self.mean("return"), self.mean("interval")
        return self._marked(ABSENT if value is None else f"{rounded(value)} ± {rounded(interval or 0, like=value)}")

    def normalised_return(self, *, interval: bool = True) -> str:
        if self.mean("normalised") is None:
            return self._marked(ABSENT)
        halves = (row["interval"] / abs(row["demonstrator"] - row["random"]) for row in self.rows if succeeded(row))
        return self._marked(formatted(self.normalised) + (f" ± {mean(halves):.2f}" if interval else ""))

    def seeds(self) -> str:
        """Each one's normalised return."""
        return ", ".join(formatted(row.get("normalised")) if succeeded(row) else "failed" for row in self.rows)

    def _marked(self, text: str) -> str:
        if not self.failures:
            return text
        return "failed" if self.failures == len(self.rows) else f"{text} ({self.failures} of {len(self.rows)} failed)"


def cells_of(rows: Mapping[str, Row]) -> defaultdict[Entry, Cell]:
    """By the entry of the first seed. An entry that has not been run has an empty cell."""
    cells: defaultdict[Entry, Cell] = defaultdict(Cell)
    for name in sorted(rows):
        first = replace(Entry.named(name), seed=0)
        cells[first] = Cell((*cells[first].rows, rows[name]))
    return cells


def mean_return(cells: Iterable[Cell]) -> float | None:
    """The mean normalised return. None if any of the cells has none, since it would then cover other tasks."""
    values = [cell.normalised for cell in cells]
    known = [value for value in values if value is not None]
    return mean(known) if known and len(known) == len(values) else None


def formatted(value: float | None, spec: str = ".2f") -> str:
    return ABSENT if value is None else format(value, spec)


def rounded(value: float | None, like: float | None = None) -> str:
    """To about three digits of `like`, which is by default the value itself."""
    size = abs((value if like is None else like) or 0)
    return formatted(value, ",.0f" if size >= 100 else ".1f" if size >= 10 else ".2f")
