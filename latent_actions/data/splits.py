"""Choosing held-out data that shares as little as possible with the training data."""

from collections.abc import Sequence
from itertools import compress, pairwise

import numpy as np

from latent_actions.data.episode import Episode
from latent_actions.errors import InputError

BLOCKS = 20


def split_episodes(
    episodes: Sequence[Episode], fraction: float, rng: np.random.Generator
) -> tuple[list[Episode], list[Episode]]:
    """Hold out about `fraction` of the transitions, in the largest units that allow it."""
    if not 0 < fraction < 1:
        raise InputError(f"The held-out fraction is {fraction}; give a value between 0 and 1.")
    total = sum(map(len, episodes))
    if total < 2:
        raise InputError("The data has a single transition, so none can be held out; record more.")
    by_level = [("episode", i) if e.level is None else ("level", e.level) for i, e in enumerate(episodes)]
    for keys in (by_level, range(len(episodes))):
        training, held_out = _hold_out(episodes, keys, fraction * total, rng)
        # One long episode among a few short ones can leave either side with next to nothing.
        if training and fraction / 4 <= sum(map(len, held_out)) / total <= max(fraction, 0.5) + 0.2:
            return training, held_out
    size = max(1, total // BLOCKS)
    blocks = [e.cut(start, stop) for e in episodes for start, stop in pairwise([*range(0, len(e), size), len(e)])]
    return _hold_out(blocks, range(len(blocks)), fraction * total, rng)


def _hold_out(
    episodes: Sequence[Episode], keys: Sequence[object], wanted: float, rng: np.random.Generator
) -> tuple[list[Episode], list[Episode]]:
    numbers: dict[object, int] = {}
    groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    order = rng.permutation(len(numbers))
    sizes = np.bincount(groups, [len(e) for e in episodes])[order].cumsum()
    count = min(int(np.abs(sizes - wanted).argmin()) + 1, len(order) - 1)
    held = np.isin(groups, order[:count])
    return list(compress(episodes, ~held)), list(compress(episodes, held))
