"""Telling symbols from magnitudes and pixels, by the values that the recordings hold."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from latent_actions.data.capture import Capture
from latent_actions.data.episode import Episode, blocks
from latent_actions.data.packing import unpacked
from latent_actions.data.parts import Part, split
from latent_actions.errors import InputError

MOST_SYMBOLS, LONGEST_SIDE, MOST_COLUMNS = 32, 32, 2**16
"""Unless the user says, a grid has few values and few cells. No observation may have more one-hot columns."""


class Extremes:
    """Of each element of a part, so far."""

    def __init__(self) -> None:
        self.low, self.high = np.array(np.inf), np.array(-np.inf)
        self.whole, self.has_cells = True, False

    def add(self, values: np.ndarray) -> None:
        self.low, self.high = np.minimum(self.low, values.min(0)), np.maximum(self.high, values.max(0))
        self.has_cells = self.has_cells or bool((values != values[:, :1]).any())
        self.whole = self.whole and (values.dtype.kind != "f" or bool((values == np.rint(values)).all()))


class Tally:
    """Takes observations a few at a time, until it is known what each of their parts is."""

    def __init__(self, capture: Capture, shape: tuple[int, ...]) -> None:
        if capture.parts and not capture.describes(shape):
            capture = replace(capture, parts=())
        self._capture, self._shape = capture, shape
        self._parts = capture.parts or (Part("", shape),)
        self._images = [part for part in self._parts if part.is_picture]
        self._others = [part for part in self._parts if not part.is_picture]
        self._seen = {part: Extremes() for part in self._parts if part.kind == "box"}

    @property
    def done(self) -> bool:
        """Whether more observations would change nothing."""
        return not any(map(self._in_doubt, self._seen))

    def add(self, observations: np.ndarray) -> None:
        for block in blocks(observations):
            if self.done:
                return
            widths = [part.width for part in self._others]
            vectors = unpacked(block, sum(widths)) if self._images and widths else block
            for part, values in zip(self._others, split(vectors, widths), strict=True):
                if part in self._seen:
                    self._seen[part].add(values)
            for part in self._images:
                if part in self._seen and self._in_doubt(part):
                    self._seen[part].add(self._capture.pictures(block).reshape(len(block), -1))

    def settled(self) -> Capture:
        """With a kind for every part. A plain vector or image goes without."""
        parts = tuple(self._read(part) if part in self._seen else part for part in self._parts)
        symbols = [part for part in parts if part.kind == "symbols"]
        if self._capture.symbols and all(part.kind in ("numbers", "image") for part in parts):
            raise InputError("The observations are not whole numbers, so cannot be symbols; leave out `symbols`.")
        if (columns := sum(int(np.resize(part.counts, part.size).sum()) for part in symbols)) > MOST_COLUMNS:
            raise InputError(
                f"As symbols, an observation would take {columns:,} one-hot columns, and the limit is "
                f"{MOST_COLUMNS:,}; number the symbols without gaps, or give `symbols` False."
            )
        plain = parts[0].kind == "image" or (parts[0].kind == "numbers" and len(self._shape) == 1)
        return self._capture if plain and not self._capture.parts else replace(self._capture, parts=parts)

    def _in_doubt(self, part: Part) -> bool:
        needs_range = bool(self._images) and not part.is_picture
        return needs_range or self._may_be_flags(part) or self._may_be_symbols(part)

    def _may_be_flags(self, part: Part) -> bool:
        seen = self._seen[part]
        return not part.is_picture and seen.whole and seen.low.min() >= 0 and seen.high.max() <= 1

    def _may_be_symbols(self, part: Part) -> bool:
        seen, capture = self._seen[part], self._capture
        if part.is_picture and (capture.source == "frames" or capture.size or capture.value_range or self._images[1:]):
            return False
        # To ask for symbols beside a picture is not to ask for them in it.
        if capture.symbols is False or (capture.symbols and not (part.is_picture and self._others)):
            return capture.symbols and seen.whole
        is_grid = sum(side > 1 for side in part.shape) > 1 and max(part.shape) <= LONGEST_SIDE
        return is_grid and seen.whole and seen.low.min() > -MOST_SYMBOLS and seen.high.max() < MOST_SYMBOLS

    def _read(self, part: Part) -> Part:
        seen = self._seen[part]
        varies = seen.low.min() < seen.high.max()
        if self._may_be_flags(part) and (varies or len(self._parts) > 1 or self._capture.symbols):
            return replace(part, kind="flags")
        # A picture of one shade at a time, however dark, has no cells to tell apart.
        if self._may_be_symbols(part) and (seen.has_cells or self._capture.symbols):
            # The cells of a grid share their symbols, and each channel has its own.
            shape = (*self._shape[:2], len(seen.low) // math.prod(self._shape[:2])) if part.is_picture else part.shape
            channels = shape[-1] if len(shape) == 1 or (len(shape) == 3 and shape[2] <= shape[0]) else 1
            starts = np.minimum(0, seen.low.reshape(-1, channels).min(0)).astype(np.int64)
            counts = seen.high.reshape(-1, channels).max(0).astype(np.int64) + 1 - starts
            return replace(part, shape=shape, kind="symbols", starts=(*starts.tolist(),), counts=(*counts.tolist(),))
        if part.is_picture:
            return replace(part, kind="image")
        if self._images:
            return replace(part, kind="numbers", low=(*seen.low.tolist(),), high=(*seen.high.tolist(),))
        return replace(part, kind="numbers")


def settled(capture: Capture, episodes: Iterable[Episode], shape: tuple[int, ...]) -> Capture:
    tally = Tally(capture, shape)
    for episode in episodes:
        if tally.done:
            break
        tally.add(episode.observations)
    return tally.settled()
