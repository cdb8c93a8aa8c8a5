"""Whether observations survive being stored as float32."""

from typing import Any

import numpy as np

from latent_actions.data.episode import BLOCK_VALUES

LARGE = 1000
LOST = (
    "Observations are stored as float32, which cannot hold their small steps beside such large values ({examples}); "
    "subtract a fixed offset from them, here and in the environment."
)


def lost_steps(observations: Any) -> str | None:
    """Names the first entry of which rounding takes a tenth of the movement, if there is one."""
    if np.can_cast(observations.dtype, np.float32) or observations.shape[0] < 2:
        return None
    width = int(np.prod(observations.shape[1:]))
    exact = np.asarray(observations[: max(2, BLOCK_VALUES // 16 // width)], np.float64).reshape(-1, width)
    if not LARGE < np.abs(exact).max() < np.finfo(np.float32).max:
        return None
    steps = np.diff(exact, axis=0)
    errors = np.abs(np.diff(exact.astype(np.float32).astype(np.float64), axis=0) - steps)
    spoiled = (errors > 0.1 * np.abs(steps)).sum(0) > 0.25 * (steps != 0).sum(0)
    for entry in np.flatnonzero(spoiled & (np.abs(exact).max(0) > LARGE)):
        moves = np.abs(steps[:, entry])
        return f"entry {entry} is near {exact[0, entry]:,.0f} and moves by {np.median(moves[moves > 0]):.2g}"
    return None
