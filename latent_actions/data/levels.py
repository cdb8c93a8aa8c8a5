"""From the values of an image, whatever their type, to the 256 levels that are stored."""

import math
from collections.abc import Iterable

import numpy as np

from latent_actions.errors import InputError

ValueRange = tuple[float, float]
"""The values that become black and white."""
UNIT, BYTE = (0.0, 1.0), (0.0, 255.0)
OVERSHOOT = 0.02
"""Rounding and resampling take values this share of their range beyond it."""
FEWEST_LEVELS = 32
"""Fractions that stay below this are a measurement, such as depth, and would be rounded away."""


def as_levels(images: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """Values beyond the range are clipped. uint8 is the stored form already, so nothing is ever scaled twice."""
    if images.dtype == np.uint8:
        return images
    low, high = value_range
    scaled = np.subtract(images, low, dtype=np.result_type(images, np.float32)) * (255 / (high - low))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def usual_range(pieces: Iterable[np.ndarray], *, whole_recording: bool = False) -> ValueRange:
    """0 to 1 or 0 to 255, whichever holds these images. Only a `whole_recording` is sure to use much of its range."""
    low, high, integers, fractions = math.inf, -math.inf, False, False
    for piece in pieces:
        if piece.dtype == np.uint8 or not piece.size:
            return BYTE
        low, high, integers = min(low, piece.min()), max(high, piece.max()), piece.dtype.kind in "iu"
        fractions = fractions or (whole_recording and high < FEWEST_LEVELS and bool((piece % 1).any()))
    if not integers and low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
        return UNIT
    margin = 0 if integers else OVERSHOOT * float(high)
    if low < -margin or high > 255 + margin or (fractions and high < FEWEST_LEVELS):
        raise InputError(
            f"Image values run from {low:g} to {high:g}, which is neither 0 to 1 nor 0 to 255; scale them so, or "
            "read them with `value_range`, the values that are black and white. A matrix needs `layout` TDD."
        )
    return BYTE
