"""Arrays in which each row is an image file's bytes, as ALOHA's and other robots' recorders store their cameras."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from latent_actions.data.readers import images
from latent_actions.data.readers.context import ReadContext

SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"RIFF")


class Decoded:
    """Slices like the (N, H, W, C) array of its images."""

    def __init__(self, rows: Any, path: Path, context: ReadContext) -> None:
        self._rows, self._path, self._context = rows, path, context
        self._black = 0 * self._pixels(bytes(rows[:1][0]))
        self.shape, self.dtype = (rows.shape[0], *self._black.shape), self._black.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.stack([self._pixels(bytes(row)) for row in self._rows[rows]])

    def _pixels(self, content: bytes) -> np.ndarray:
        return images.pixels(self._path, self._context, io.BytesIO(content)) if any(content) else self._black


def decoded(array: Any, path: Path, context: ReadContext) -> Any:
    """Any other array is returned as it is."""
    is_row = array.dtype == np.uint8 and len(array.shape) > 1 and array.shape[2:] in ((), (1,))
    is_text = array.dtype.kind in "SVO" and len(array.shape) == 1
    if (is_row or is_text) and array.shape[0] and bytes(array[:1][0]).startswith(SIGNATURES):
        return Decoded(array, path, context)
    return array
