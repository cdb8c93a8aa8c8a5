"""Sizes that no real recording reaches. They are checked against a file's header, before anything is decoded."""

import math
from collections.abc import Sequence

from latent_actions.errors import InputError

MOST_PIXELS = 8192 * 8192
MOST_ROWS = 2**28
MOST_BYTES = 256 * 2**30


def require_frame_size(size: Sequence[int]) -> None:
    if size[0] * size[1] > MOST_PIXELS:
        raise InputError(
            f"A frame of {size[0]}×{size[1]} is above the limit of {MOST_PIXELS:,} pixels; use smaller frames."
        )


def require_expansion(size: float) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"It expands to {size / 2**30:,.0f} GiB or more, above the limit of {MOST_BYTES / 2**30:,.0f} GiB for "
            "one file; split it, or make its frames smaller."
        )


def require_array_size(shape: Sequence[int], itemsize: int) -> None:
    require_expansion(math.prod(shape) * itemsize)
    if shape and shape[0] > MOST_ROWS:
        raise InputError(f"An array has {shape[0]:,} rows, above the limit of {MOST_ROWS:,}; split the file.")


def require_observation_size(shape: Sequence[int]) -> None:
    if not 0 < math.prod(shape) <= 4 * MOST_PIXELS:
        raise InputError(
            f"One observation has shape {tuple(shape)}, outside the limit of 1 to {4 * MOST_PIXELS:,} values; "
            "check the `layout`, or use smaller frames."
        )
