"""Keeping one frame in several."""

from dataclasses import replace
from typing import Any

import numpy as np

from latent_actions.data.episode import UNKNOWN_ACTION, Episode


def skipped(episode: Episode, skip: int) -> Episode | None:
    """Each transition spans `skip` of the old ones, and has an action if all that are known of theirs agree."""
    count = len(episode) // skip
    if skip == 1 or count == 0:
        return episode if count else None
    whole = episode.cut(0, count * skip)
    columns: dict[str, Any] = {"observations": whole.observations[::skip]}
    if whole.hidden_states is not None:
        columns["hidden_states"] = whole.hidden_states[::skip]
    if whole.actions is not None:
        columns["actions"] = agreed(np.arange(len(whole)) // skip, whole.actions, count)[0]
    if whole.rewards is not None:
        columns["rewards"] = whole.rewards.reshape(count, skip).sum(1)
    if whole.explored is not None:
        columns["explored"] = whole.explored.reshape(count, skip).all(1)
    return replace(whole, **columns)


def agreed(transitions: np.ndarray, actions: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """The action of each of `count` transitions, and how many are unknown because they were given several."""
    known = actions != UNKNOWN_ACTION
    most, least = np.full(count, UNKNOWN_ACTION), np.full(count, np.iinfo(np.int64).max)
    np.maximum.at(most, transitions[known], actions[known])
    np.minimum.at(least, transitions[known], actions[known])
    return np.where(most == least, most, UNKNOWN_ACTION), int((most > least).sum())
