"""A sweep's figure: a panel for each of some columns of its table, against one axis of its grid."""

import io
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latent_actions.agents.reports.charts import colour
from latent_actions.agents.reports.sweep import PLOT
from latent_actions.agents.sweeps.grid import VARIANT
from latent_actions.agents.sweeps.table import Row
from latent_actions.errors import InputError
from latent_actions.storage.files import replacing

USUAL = ("normalised", "finetuned", "decoded"), ("informativeness", "action_affine_r2"), ("agreement",), ("affine_r2",)
"""By default there is a panel for the first of each that the table has."""
TITLES = {
    "normalised": "normalised return",
    "finetuned": "return after fine-tuning",
    "decoded": "return before fine-tuning",
    "affine_r2": "affine R²",
    "action_affine_r2": "affine R² to the actions",
    "mcc": "MCC",
    "action_mcc": "MCC to the actions",
    "state_only": "accuracy from the state alone",
}
PANEL, ACROSS, MARKERS = (3.3, 2.7), 3, "os^Dv<>P"
STYLE: Any = {"text.parse_math": False, "pdf.fonttype": 42, "svg.hashsalt": "latent-actions", "font.size": 9}
"""Labels are the user's text, publishers refuse Type 3 fonts, and the same table gives the same files."""
UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


@dataclass(frozen=True)
class Plot:
    """
    Attributes:
        x: One of the table's labels. None if it has none.
        y: Some of its figures. Empty for the usual ones.
    """

    x: str | None
    y: tuple[str, ...]

    @classmethod
    def of(cls, written: Any, labels: Sequence[str], figures: Sequence[str]) -> "Plot":
        """From a grid's `[plot]`. By default the first axis is along the bottom."""
        if not isinstance(written, dict) or written.keys() - {"x", "y"}:
            raise InputError('It takes only `x` and `y`; write lines such as x = "epsilon" and y = ["normalised"].')
        x, y = written.get("x"), written.get("y", [])
        if x is not None and (x := str(x).replace("-", "_")) not in labels:
            raise InputError(f"x is {x!r}, which is no axis; give one of these: {', '.join(labels) or 'add one'}.")
        for name in (names := tuple(y if isinstance(y, list) else [y])):
            if name not in figures:
                raise InputError(f"y has {name!r}, which is no column; give some of these: {', '.join(figures)}.")
        return cls(x or min(labels, key=lambda label: label == VARIANT, default=None), names)


def write(folder: Path, plot: Plot, rows: Sequence[Row], labels: Sequence[str]) -> Path | None:
    """As PDF and SVG. Returns the first, or None where the table has nothing to draw."""
    present = {name for row in rows for name in row}
    usual = (next((name for name in names if name in present), None) for names in USUAL)
    columns = [name for name in plot.y or usual if name in present]
    paths = {kind: (folder / PLOT).with_suffix(f".{kind}") for kind in UNDATED}
    for path in paths.values():
        path.unlink(missing_ok=True)  # It must never be older than the table.
    if plot.x is None or not columns:
        return None
    with mpl.rc_context(STYLE):
        figure = drawn(plot.x, columns, rows, labels)
        for kind, path in paths.items():
            figure.savefig(content := io.BytesIO(), format=kind, metadata=UNDATED[kind])
            with replacing(path) as file:
                file.write(content.getvalue())
    return paths["pdf"]


def drawn(x: str, columns: Sequence[Any], rows: Sequence[Row], labels: Sequence[str]) -> Figure:
    """There is a line for each combination of the other labels. One that has no `x`, as a baseline may, is level."""
    series: dict[str, list[Row]] = {}
    for row in rows:
        others = (label for label in labels if label != x and row.get(label))
        name = ", ".join(row[label] if label == VARIANT else f"{label} = {row[label]}" for label in others)
        series.setdefault(name, []).append(row)
    title, places, ordered = _places(x, list(dict.fromkeys(row[x] for row in rows if row.get(x))))
    across, down = min(len(columns), ACROSS), math.ceil(len(columns) / ACROSS)
    legend_rows = math.ceil(len(series) / across) * (len(series) > 1)
    figure = Figure((PANEL[0] * across, PANEL[1] * down + 0.2 * legend_rows), layout="constrained")
    for number, column in enumerate(columns, 1):
        axes = figure.add_subplot(down, across, number, xlabel=title)
        axes.set_ylabel(TITLES.get(column, column.replace("_", " ")))
        axes.spines[["top", "right"]].set_visible(False)
        lines = [_line(axes, index, own, x, column, places, ordered) for index, own in enumerate(series.values())]
        if not ordered:
            slanted: Any = {"rotation": 30, "ha": "right"} if sum(map(len, places)) > 30 else {}
            axes.set_xticks(list(places.values()), list(places), **slanted)
        elif all(place.is_integer() for place in places.values()):
            axes.locator_params("x", integer=True)
    if legend_rows:
        figure.legend(lines, list(series), loc="outside upper center", ncols=across, frameon=False)
    return figure


def _places(axis: str, values: Sequence[str]) -> tuple[str, dict[str, float], bool]:
    """Its title, where each value lies, and whether they are numbers. Lists of different lengths count by those."""
    with suppress(ValueError, TypeError):
        read = [json.loads(value) for value in values]
        if all(isinstance(one, list) for one in read) and len(set(map(len, read))) == len(read):
            return f"number of {axis}", {value: float(len(one)) for value, one in zip(values, read, strict=True)}, True
        return axis, {value: float(value) for value in values}, True
    return axis, {value: float(place) for place, value in enumerate(values)}, False


def _line(
    axes: Axes, index: int, rows: Sequence[Row], x: str, column: str, places: dict[str, float], joined: bool
) -> Any:
    def bounds(row: Row) -> list[Any]:
        return [row.get(column + end, row[column]) for end in ("_low", "_high")]

    measured = [row for row in rows if column in row]
    for row in (row for row in measured if not row.get(x)):
        axes.axhline(row[column], color=colour(index), linestyle="--", linewidth=1)
        axes.axhspan(*bounds(row), color=colour(index), alpha=0.15, linewidth=0)
    points = sorted((places[row[x]], row[column], *bounds(row)) for row in measured if row.get(x))
    along, means, lows, highs = zip(*points, strict=True) if points else [()] * 4
    axes.vlines(along, lows, highs, color=colour(index), linewidth=1, alpha=0.6)
    style: Any = {"marker": MARKERS[index % len(MARKERS)], "markersize": 4, "linestyle": "-" if joined else "none"}
    return axes.plot(along, means, color=colour(index), **style)[0]
