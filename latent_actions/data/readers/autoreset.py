"""Logs of vector environments, which reset by themselves and show the reset as if it were a step.

Gymnasium's `next-step` mode spends the step after an ending on the reset. In `same-step` mode, which is that of
Stable-Baselines3, the step that ends an episode returns the next one's first observation. The flags look the same
in both, so the size of the two changes tells which is the reset.
"""

import numpy as np

from latent_actions.data.checks.sample import features
from latent_actions.data.episode import is_image

MOST_ENDS, FEWEST_ENDS, USUAL_STEPS = 64, 3, 256
CLEARLY = 2.5
"""A reset is this many times as large as the step beside it."""


def logged_mode(observations: np.ndarray, following: np.ndarray, ends: np.ndarray) -> str | None:
    """With next observations that run on over the rows `ends`. None if neither change stands out."""
    at_end, after_end = _changes(observations, following, ends)
    if np.mean(after_end > CLEARLY * at_end) > 0.5:
        return "next-step"
    return "same-step" if np.mean(at_end > CLEARLY * after_end) > 0.5 else None


def implied_mode(observations: np.ndarray, ends: np.ndarray) -> str | None:
    """Without next observations. None if there are too few `ends` to tell."""
    ends = ends[ends < len(observations) - 2]
    if len(ends) < FEWEST_ENDS:
        return None
    at_end, after_end = _changes(observations[:-1], observations[1:], ends)
    return "next-step" if np.mean(after_end > CLEARLY * np.maximum(at_end, 1)) > 2 / 3 else "same-step"


def _changes(before: np.ndarray, after: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How large the change is on rows `ends` and on those after them, in units of an ordinary step."""

    def change(rows: np.ndarray) -> np.ndarray:
        differences = np.abs(features(after, rows) - features(before, rows))
        return differences.mean(1, keepdims=True) if is_image(before.shape[1:]) else differences

    spread = np.linspace(0, len(before) - 1, USUAL_STEPS).astype(int)
    ordinary, ends = np.setdiff1d(spread, [ends, ends + 1]), ends[:MOST_ENDS]
    if not len(ordinary):
        return np.ones(len(ends)), np.ones(len(ends))
    usual = np.sqrt(np.square(change(ordinary)).mean(0))
    usual[usual == 0] = np.inf
    return (change(ends) / usual).max(1), (change(ends + 1) / usual).max(1)
