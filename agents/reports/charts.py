"""Small SVG charts. They stay sharp at any width, and cost milliseconds where a plotting library takes seconds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latent_actions.agents.reports.markup import Html, joined, number, tag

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


def legend(labels: Iterable[Any]) -> Html:
    return tag("p.legend", (swatch(index, label) for index, label in enumerate(labels)))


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

    def share(self, value: Any) -> Any:
        return (value - self.low) / (self.high - self.low)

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


@dataclass(frozen=True)
class _Plane:
    x: Axis
    y: Axis
    height: int

    @classmethod
    def around(cls, groups: Sequence[np.ndarray], height: int) -> "_Plane":
        points = np.concatenate([group.reshape(-1, 2) for group in groups])
        return cls(Axis.around(points[:, 0]), Axis.around(points[:, 1]), height)

    def across(self, value: Any) -> Any:
        return LEFT + self.x.share(value) * (WIDTH - LEFT - RIGHT)

    def down(self, value: Any) -> Any:
        return self.height - BOTTOM - self.y.share(value) * (self.height - TOP - BOTTOM)

    def places(self, points: np.ndarray) -> list[str]:
        return [f"{self.across(x):.1f} {self.down(y):.1f}" for x, y in points[np.isfinite(points).all(1)]]

    def drawn(self, marks: Iterable[Html], x_label: str, y_label: str, description: str) -> Html:
        floor, parts = self.height - BOTTOM, []
        for value, text in self.x.ticks():
            parts.append(tag("path.grid", d=f"M{self.across(value):.1f} {TOP}V{floor}"))
            parts.append(tag("text", text, x=self.across(value), y=floor + 14, text_anchor="middle"))
        for value, text in self.y.ticks():
            parts.append(tag("path.grid", d=f"M{LEFT} {self.down(value):.1f}H{WIDTH - RIGHT}"))
            parts.append(tag("text", text, x=LEFT - 5, y=self.down(value) + 4, text_anchor="end"))
        parts.append(tag("text", x_label, x=(WIDTH + LEFT) / 2, y=self.height - 4, text_anchor="middle"))
        parts.append(tag("text", y_label, transform=f"translate(4 {floor / 2}) rotate(-90)", text_anchor="middle"))
        return tag("svg.chart", parts, marks, viewBox=f"0 0 {WIDTH} {self.height}", role="img", aria_label=description)


def lines(series: Sequence[np.ndarray], x_label: str, description: str) -> Html:
    """One line through each (N, 2) array. A long one is averaged over short stretches."""
    series = [
        np.array([part.mean(0) for part in np.array_split(line, MOST_POINTS)]) if len(line) > MOST_POINTS else line
        for line in series
    ]
    plane = _Plane.around(series, 190)
    marks = (
        _stroke("M" + "L".join(places) + "h0", index, 1.5 if len(places) > 1 else 6)
        for index, line in enumerate(series)
        if (places := plane.places(line))
    )
    return plane.drawn(marks, x_label, "", description)


def scatter(groups: Sequence[np.ndarray], x_label: str, y_label: str, description: str) -> Html:
    """One colour for each (N, 2) array of points."""
    plane = _Plane.around(groups, 260)
    marks = (_dots(plane, points, index) for index, points in enumerate(groups))
    return plane.drawn(marks, x_label, y_label, description)


def moves(groups: Sequence[np.ndarray], x_label: str, y_label: str, description: str) -> Html:
    """One colour for each (N, 2, 2) array of starts and ends. A dot marks the end."""
    plane = _Plane.around(groups, 260)
    marks = (
        joined(
            _stroke("".join("M" + "L".join(plane.places(pair)) for pair in pairs), index, 1),
            _dots(plane, pairs[:, 1], index),
        )
        for index, pairs in enumerate(groups)
    )
    return plane.drawn(marks, x_label, y_label, description)


def _dots(plane: _Plane, points: np.ndarray, index: int) -> Html:
    return _stroke("".join(f"M{place}h0" for place in plane.places(points)), index, 3.5)


def _stroke(path: str, index: int, width: float) -> Html:
    ends = {"stroke_linecap": "round", "stroke_linejoin": "round"}
    return tag("path", d=path, fill="none", stroke=colour(index), stroke_width=width, opacity=0.8, **ends)
