"""Small SVG charts, styled by the page.

Every `train` ends in a page of about a dozen. With matplotlib, that would take ten times as long as the whole page
does now, and its SVG repeats only if the global `rcParams` are changed.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latent_actions.agents.reports.markup import Html, number, tag

COLOURS = (
    *("#2f6db5", "#d97726", "#2f9468", "#c2455a", "#7d5fb8", "#8a6240", "#d078b5", "#2ba3b8"),
    *("#9a9a25", "#1c3c66", "#e3b23c", "#7cc08a", "#7a1f35", "#a9a0e0", "#555555", "#f0a08a"),
)
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 340, 48, 10, 8, 36
MOST_POINTS, MOST_TICKS = 200, 5


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def swatch(index: int, *label: Any) -> Html:
    return tag("span", tag("span.swatch", style=f"background:{colour(index)}"), *label)


def legend(labels: Iterable[tuple[int, Any]]) -> Html:
    """Each label follows the index of its colour."""
    return tag("p.legend", (swatch(index, label) for index, label in labels))


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Any) -> "Axis":
        """A little wider than the finite `values`, and never of no width."""
        finite = np.asarray(values, float)[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        margin = 0.04 * (high - low) if high - low > 1e-6 * abs(high) else 0.1 * abs(high) or 1.0
        return cls(low - margin, high + margin)

    def position(self, value: float, start: float = 0, end: float = 1) -> float:
        """Where `value` lies if the axis is drawn from `start` to `end`."""
        return start + (end - start) * (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, with their labels."""
        least = (self.high - self.low) / MOST_TICKS
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        values = [step * count for count in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        if not 1e-5 < step < 1e9:
            return [(value, f"{value:.3g}".replace("-", "−")) for value in values]
        unit, suffix = (1e6, "M") if step >= 1e6 else (1e3, "k") if step >= 1e3 else (1, "")
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        return [(value, number(value / unit, decimals) + suffix * bool(value)) for value in values]


def lines(series: Mapping[int, np.ndarray], x_label: str, description: str) -> Html:
    """A line through each (N, 2) array, by the index of its colour. A long one is averaged over short stretches."""
    strokes = []
    for index, line in series.items():
        points = np.array([part.mean(0) for part in np.array_split(line, min(len(line), MOST_POINTS))])
        strokes.append((index, points[None], 1.5 if np.isfinite(points).all(1).sum() > 1 else 6))
    return _chart(strokes, x_label, "", description, height=190)


def scatter(groups: Sequence[np.ndarray], x_label: str, y_label: str, description: str) -> Html:
    """One colour for each (N, 2) array of points. In an (N, 2, 2) one, a line leads from a start to each point."""
    strokes = []
    for index, group in enumerate(groups):
        if group.ndim == 3:
            strokes += [(index, group, 1.0), (index, group[:, 1:], 3.5)]
        else:
            strokes.append((index, group[:, None], 3.5))
    return _chart(strokes, x_label, y_label, description, height=260)


def _chart(
    strokes: Sequence[tuple[int, np.ndarray, float]], x_label: str, y_label: str, description: str, height: int
) -> Html:
    """A stroke is the index of a colour, (paths, points, 2) values and a width. A path of one point is a dot."""
    x, y = map(Axis.around, np.concatenate([paths.reshape(-1, 2) for _, paths, _ in strokes]).T)
    right, floor, parts = WIDTH - RIGHT, height - BOTTOM, []

    def outline(path: np.ndarray) -> str:
        finite = path[np.isfinite(path).all(1)]
        corners = "L".join(f"{x.position(a, LEFT, right):.1f} {y.position(b, floor, TOP):.1f}" for a, b in finite)
        return corners and f"M{corners}h0"

    for value, text in x.ticks():
        across = x.position(value, LEFT, right)
        parts += [tag("path.grid", d=f"M{across:.1f} {TOP}V{floor}"), tag("text", text, x=across, y=floor + 14)]
    for value, text in y.ticks():
        down = y.position(value, floor, TOP)
        parts += [tag("path.grid", d=f"M{LEFT} {down:.1f}H{right}"), tag("text.end", text, x=LEFT - 5, y=down + 4)]
    parts.append(tag("text", x_label, x=(WIDTH + LEFT) / 2, y=height - 4))
    parts.append(tag("text", y_label, transform=f"translate(4 {floor / 2}) rotate(-90)"))
    for index, paths, width in strokes:
        parts.append(tag("path.series", d="".join(map(outline, paths)), stroke=colour(index), stroke_width=width))
    return tag("svg.chart", parts, viewBox=f"0 0 {WIDTH} {height}", role="img", aria_label=description)
