"""Arrays in which each row is an image file's bytes, as ALOHA's and other robots' recorders store their cameras."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from latent_actions.data.readers import images
from latent_actions.data.readers.context import ReadContext

SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")


class Decoded:
    """Slices like the (N, H, W, C) array of its images."""

    def __init__(self, rows: Any, path: Path, context: ReadContext) -> None:
        self._rows, self._path, self._context = rows, path, context
        first = self[:1]
        self.shape, self.dtype = (rows.shape[0], *first.shape[1:]), first.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.stack([images.pixels(self._path, self._context, io.BytesIO(bytes(row))) for row in self._rows[rows]])


def decoded(array: Any, path: Path, context: ReadContext) -> Any:
    """Any other array is returned as it is."""
    is_bytes = len(array.shape) == 2 if array.dtype == np.uint8 else len(array.shape) == 1 and array.dtype.kind in "SVO"
    if is_bytes and array.shape[0] and bytes(array[:1][0]).startswith(SIGNATURES):
        return Decoded(array, path, context)
    return array
