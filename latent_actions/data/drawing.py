"""Observations as RGB pictures for a person to look at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

SIDE, MOST_TRACES, CAPTION, GAP = 256, 8, 16, 4
INK, LINE, RULE = "#1d2228", "#2f6db5", "#dfe2e5"


def rgb(frame: np.ndarray) -> np.ndarray:
    """The first three channels, or the first as grey."""
    frame = np.atleast_3d(frame)
    return frame[..., :3] if frame.shape[2] >= 3 else frame[..., :1].repeat(3, 2)


def enlarged(frame: np.ndarray) -> np.ndarray:
    """By a whole factor, to about `SIDE` pixels."""
    zoom = max(1, round(SIDE / max(frame.shape[:2])))
    return rgb(frame).repeat(zoom, 0).repeat(zoom, 1)


@dataclass(frozen=True)
class Traces:
    """Draws some `entries` of a vector over time, each on an axis that spans at least its `low` to its `high`."""

    entries: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def suiting(cls, states: np.ndarray) -> "Traces":
        """For states like these (N, D). Entries that never change come last."""
        low, high = states.min(0).astype(float), states.max(0).astype(float)
        entries = np.sort(np.argsort(low == high, kind="stable")[:MOST_TRACES])
        margin = np.maximum(high - low, 1e-6)[entries] / 20
        return cls(entries, low[entries] - margin, high[entries] + margin)

    def draw(self, states: np.ndarray, steps: int) -> np.ndarray:
        """The (T, D) `states` so far, on an axis with room for so many `steps`."""
        image = Image.new("RGB", (SIDE, SIDE), "white")
        pen, height = ImageDraw.Draw(image), SIDE / len(self.entries)
        shown = states[:, self.entries]
        low, high = np.minimum(self.low, shown.min(0)), np.maximum(self.high, shown.max(0))
        levels = np.nan_to_num((shown - low) / (high - low))
        across = np.linspace(SIDE / 4, SIDE - GAP, max(steps + 1, len(states)))
        for line, entry in enumerate(self.entries):
            floor = (line + 1) * height - 1
            points = list(zip(across.tolist(), (floor - 2 - (height - 5) * levels[:, line]).tolist(), strict=False))
            pen.line([(0, floor), (SIDE, floor)], RULE)
            pen.line(points, LINE, 2)
            x, y = points[-1]
            pen.ellipse([x - 2, y - 2, x + 2, y + 2], LINE)
            pen.text((GAP, floor - height / 2 - 6), f"{entry}: {states[-1, entry]:+.3g}", INK)
        return np.array(image)


def tiled(frames: Sequence[np.ndarray], captions: Sequence[str]) -> Image.Image:
    """RGB frames of one size in a grid, each under its caption."""
    columns = len(frames) if len(frames) <= 3 else math.ceil(math.sqrt(len(frames)))
    height, width = frames[0].shape[0] + CAPTION + GAP, frames[0].shape[1] + GAP
    sheet = Image.new("RGB", (columns * width + GAP, math.ceil(len(frames) / columns) * height), "white")
    pen = ImageDraw.Draw(sheet)
    for index, (frame, caption) in enumerate(zip(frames, captions, strict=True)):
        left, top = GAP + index % columns * width, index // columns * height
        pen.text((left, top + 2), caption, INK)
        sheet.paste(Image.fromarray(frame), (left, top + CAPTION))
    return sheet
