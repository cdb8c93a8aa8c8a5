"""Keeping one frame in several, and moving actions to the transitions that they belong to."""

from dataclasses import replace
from typing import Any

import numpy as np

from latent_actions.data.episode import Episode
from latent_actions.spaces.columns import UNKNOWN_ACTION, only, unknown_like


def skipped(episode: Episode, skip: int) -> Episode | None:
    """Each transition spans `skip` of the old ones, and has an action if all that are known of theirs agree.

    Continuous actions are averaged.
    """
    count = len(episode) // skip
    if skip == 1 or count == 0:
        return episode if count else None
    whole = episode.cut(0, count * skip)
    columns: dict[str, Any] = {"observations": whole.observations[::skip]}
    if whole.hidden_states is not None:
        columns["hidden_states"] = whole.hidden_states[::skip]
    if whole.actions is not None:
        columns["actions"] = agreed(np.arange(len(whole)) // skip, whole.actions, count)[0]
        columns["known"] = None if whole.known is None else np.ones(count, bool)
    if whole.rewards is not None:
        columns["rewards"] = whole.rewards.reshape(count, skip).sum(1)
    if whole.explored is not None:
        columns["explored"] = whole.explored.reshape(count, skip).all(1)
    return replace(whole, **columns)


def shifted(episode: Episode, shift: int | None) -> Episode:
    """Each transition takes the action of the one `shift` later, and has none if the episode lacks that one."""
    if not shift or episode.actions is None:
        return episode
    rows = np.arange(len(episode)) + shift
    inside = rows.clip(0, len(episode) - 1)
    known = episode.labelled[inside] & (inside == rows)
    return replace(episode, actions=only(episode.actions[inside], known), known=known)


def agreed(transitions: np.ndarray, actions: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """The action of each of `count` transitions, and how many are unknown because they were given several."""
    rows = actions.reshape(len(actions), int(np.prod(actions.shape[1:])))
    continuous = actions.dtype.kind == "f"
    known = ~(np.isnan(rows) if continuous else rows == UNKNOWN_ACTION).all(1)
    transitions, actions, result = transitions[known], actions[known], unknown_like(actions, count)
    if continuous:
        totals, counts = np.zeros(result.shape), np.bincount(transitions, minlength=count)
        np.add.at(totals, transitions, actions)
        result[counts > 0] = totals[counts > 0] / counts[counts > 0, None]
        return result, 0
    result[transitions] = actions
    disputed = np.unique(transitions[np.nonzero(result[transitions] != actions)[0]])
    result[disputed] = UNKNOWN_ACTION
    return result, len(disputed)
