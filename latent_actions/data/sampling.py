"""Drawing some of the rows of a dataset."""

import numpy as np


def sample_rows(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` of `rows`, in their order."""
    return rows if len(rows) <= count else np.sort(rng.choice(rows, count, replace=False))
