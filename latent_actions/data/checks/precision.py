"""Whether observations survive being stored as float32."""

from typing import Any

import numpy as np

from latent_actions.data.episode import BLOCK_VALUES
from latent_actions.errors import InputError

LARGE = 1000


def require_precise(observations: Any) -> None:
    """Refuse an entry of which rounding takes a tenth of the movement."""
    if np.can_cast(observations.dtype, np.float32) or observations.shape[0] < 2:
        return
    width = int(np.prod(observations.shape[1:]))
    exact = np.asarray(observations[: max(2, BLOCK_VALUES // 16 // width)], np.float64).reshape(-1, width)
    if not LARGE < np.abs(exact).max() < np.finfo(np.float32).max:
        return
    steps = np.diff(exact, axis=0)
    errors = np.abs(np.diff(exact.astype(np.float32).astype(np.float64), axis=0) - steps)
    spoiled = (errors > 0.1 * np.abs(steps)).sum(0) > 0.25 * (steps != 0).sum(0)
    for entry in np.flatnonzero(spoiled & (np.abs(exact).max(0) > LARGE)):
        moves = np.abs(steps[:, entry])
        raise InputError(
            f"Entry {entry} of the observations is near {exact[0, entry]:,.0f} and moves by "
            f"{np.median(moves[moves > 0]):.2g}, which float32 cannot hold; subtract a fixed offset from it, here and "
            "in the environment, leave it out with `keys`, or save it as float32 if its steps do not matter."
        )
