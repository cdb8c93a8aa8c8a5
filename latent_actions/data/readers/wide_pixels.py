"""Greyscale pictures of more than 8 bits, which often hold a measurement such as depth."""

import math

import numpy as np

from latent_actions.data.levels import FEWEST_LEVELS, ValueRange, as_levels
from latent_actions.data.readers.context import ReadContext
from latent_actions.errors import InputError

WHITE = 65535
LEVEL = WHITE // 255
CURE = "give `value_range`, the values that are black and white"
COARSE = "{count} recordings of 16 bits use under half of the range up to 65535; for more detail, " + CURE + "."


class WidePixels:
    """Takes one recording's pictures to 8 bits: over `value_range`, or else over all of 16 bits."""

    def __init__(self, value_range: ValueRange | None) -> None:
        self.value_range = value_range
        self._low, self._high, self._rounded = math.inf, -math.inf, False

    def as_levels(self, picture: np.ndarray) -> np.ndarray:
        if picture.dtype == np.uint8:
            return picture
        if self.value_range:
            if np.isnan(picture).any():
                raise InputError("Some of its pixels are NaN; replace them, with 0 for instance.")
            return as_levels(picture, self.value_range)
        if picture.dtype.kind == "f" or picture.min() < 0 or picture.max() > WHITE:
            raise InputError(f"Its pixels are {picture.dtype.name}, which has no usual range; {CURE}.")
        # Sensors mark what they could not measure with either end.
        if (measured := picture[(picture > 0) & (picture < WHITE)]).size:
            self._low, self._high = min(self._low, int(measured.min())), max(self._high, int(measured.max()))
            self._rounded = self._rounded or bool((measured % LEVEL).any())
        return (picture // LEVEL).astype(np.uint8)

    def check(self, context: ReadContext) -> None:
        """Refuse pictures that have gone flat."""
        if not self._rounded:
            return
        span, values = self._high - self._low or self._high, f"from {self._low} to {self._high}"
        if span < FEWEST_LEVELS * LEVEL:
            raise InputError(f"Its 16-bit values run only {values}, which would be nearly flat in 8 bits; {CURE}.")
        context.remark(COARSE, span < WHITE / 2)
