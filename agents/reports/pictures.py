"""Images that are stored inside the page. All arrays are HWC uint8."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from latent_actions.agents.reports.markup import Html, tag

SMALL = 128
"""Frames up to this size are enlarged without smoothing."""
BRIGHTER, DARKER = (217, 95, 20), (30, 90, 180)
ZOOM, MARKED = 4, 32
"""A player's step changes a few pixels, too few to tell its direction by. A change counts from this many levels on."""


def differences(before: np.ndarray, afters: Sequence[np.ndarray]) -> list[np.ndarray]:
    """How each of `afters` differs from `before`: all in one close-up, if that holds every marked change."""
    whole = [_difference(before, after) for after in afters]
    marked = np.argwhere((np.abs(np.array(afters, float) - before) >= MARKED).any((0, 3)))
    size = np.array(before.shape[:2])
    window = -(-size // ZOOM)
    if not len(marked) or (np.ptp(marked, axis=0) >= window).any():
        return whole
    top, left = ((marked.min(0) + marked.max(0) + 1 - window) // 2).clip(0, size - window)
    rows, columns = top + np.arange(size[0]) // ZOOM, left + np.arange(size[1]) // ZOOM
    return [image[rows[:, None], columns] for image in whole]


def _difference(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """White where nothing changes, orange where `after` is brighter, and blue where it is darker."""
    change = after.astype(float) - before
    strength = (np.abs(change).max(2, keepdims=True) / 96).clip(max=1)
    hue = np.where(change.sum(2, keepdims=True) > 0, BRIGHTER, DARKER)
    return (255 + strength * (hue - 255)).astype(np.uint8)


def strip(frames: Sequence[np.ndarray], axis: int = 1) -> np.ndarray:
    """Side by side or, along `axis` 0, one under another, with a line between them."""
    line = np.full_like(frames[0], 223).take([0], axis)
    return np.concatenate([part for frame in frames for part in (line, frame)][1:], axis)


def picture(pixels: np.ndarray, description: str, style: str | None = None) -> Html:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=3)
    source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return tag("img.pixels" if min(pixels.shape[:2]) <= SMALL else "img", src=source, alt=description, style=style)


def clip(frames: Sequence[np.ndarray], description: str) -> Html:
    """One tall image, through which the style sheet steps."""
    height, width = frames[0].shape[:2]
    style = f"aspect-ratio:{width}/{height};--frames:{len(frames)}"
    return tag("div.clip", picture(np.concatenate(frames), description, style))


def pausable(clips: Html) -> Html:
    return tag("div.pausable", tag("label", tag("input", type="checkbox"), " Pause"), clips)
