"""Reading a twin's frames, in which every object is a flat rectangle. Positions are (x, y) pixels, with y down."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

SIZE = 64
BACKGROUND = 0
TOP_SPEED = 4.0


def shade(kind: int, theme: int = 0) -> int:
    """Which of its 64 colours Procgen gives to a kind of object, as the game numbers them, in one of its looks."""
    return (29 * (kind + 1) + 19 * theme) % 64


PLAYER = shade(0)


def shades(pixels: np.ndarray) -> np.ndarray:
    """(..., 3) colours → (...) shades."""
    levels = pixels >> 6
    return 16 * levels[..., 0] + 4 * levels[..., 1] + levels[..., 2]


def among(picture: np.ndarray, wanted: Iterable[int]) -> np.ndarray:
    """`numpy.isin`, several times as fast."""
    table = np.zeros(64, bool)
    table[list(wanted)] = True
    return table.take(picture)


def widened(mask: np.ndarray, across: int, down: int) -> np.ndarray:
    """A dilation by a rectangle. `scipy.ndimage.maximum_filter` takes eight times as long."""
    mask = mask.copy()
    for _ in range(across):
        mask[:, :, 1:] |= mask[:, :, :-1]
        mask[:, :, :-1] |= mask[:, :, 1:]
    for _ in range(down):
        mask[:, 1:] |= mask[:, :-1]
        mask[:, :-1] |= mask[:, 1:]
    return mask


def cells(frames: np.ndarray, side: int) -> np.ndarray:
    """The (N, side, side) shades at the centres of a grid that fills the frame."""
    centres = ((np.arange(side) + 0.5) * SIZE / side).astype(int)
    return shades(frames[:, centres[:, None], centres])


@dataclass(frozen=True)
class Boxes:
    """K rectangles in each of N frames.

    Attributes:
        centres, sizes: (N, K, 2).
        shades: (N, K), the background's where a frame has fewer than K.
    """

    centres: np.ndarray
    sizes: np.ndarray
    shades: np.ndarray

    @property
    def present(self) -> np.ndarray:
        return self.shades != BACKGROUND


def player_box(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 64, 64) shades → the player's (N, 2) centre and size. A hidden player fills the frame."""
    mask = picture == PLAYER
    spans = np.stack([mask.any(1), mask.any(2)], 1)
    start, stop = spans.argmax(2), SIZE - spans[..., ::-1].argmax(2)
    return (start + stop) / 2, stop - start


def boxes(picture: np.ndarray, wanted: Iterable[int]) -> Boxes:
    """The bounds of each patch of one wanted shade in (N, 64, 64) shades."""
    marked = among(picture, wanted)
    # The frames are labelled as one tall image, of the rows that hold something and a blank row after each run of them.
    tall = np.pad(marked, ((0, 0), (0, 1), (0, 0))).reshape(-1, SIZE)
    busy = tall.any(1)
    tall = tall[busy | np.roll(busy, 1)]
    pixels = np.flatnonzero(marked)
    patches = ndimage.label(tall)[0][tall] * 64 + picture.take(pixels)
    order = patches.argsort()
    patches, firsts = np.unique(patches[order], return_index=True)
    games, y, x = np.unravel_index(pixels[order], picture.shape)
    places, owners = np.stack([x, y], 1), games[firsts]
    slots = np.arange(len(owners)) - np.searchsorted(owners, owners)
    table = np.zeros((len(picture), slots.max(initial=0) + 1, 5), int)
    table[owners, slots] = np.c_[
        np.minimum.reduceat(places, firsts), np.maximum.reduceat(places, firsts) + 1, patches % 64
    ]
    start, stop = table[..., :2], table[..., 2:4]
    return Boxes((start + stop) / 2, stop - start, table[..., 4])


def velocities_of(now: Boxes, before: Boxes) -> np.ndarray:
    """The step from the nearest thing of the same shade in the frame before, or 0 for what has just appeared."""
    steps = now.centres[:, :, None] - before.centres[:, None]
    lengths = np.where(
        now.shades[:, :, None] == before.shades[:, None],
        np.maximum(np.abs(steps[..., 0]), np.abs(steps[..., 1])),
        np.inf,
    )
    nearest = np.take_along_axis(steps, lengths.argmin(2)[..., None, None], 2)[:, :, 0]
    return nearest * (lengths.min(2) <= TOP_SPEED)[..., None]
