"""Refusing to wait for ever for the end of an episode."""

from typing import Any

import numpy as np

from latent_actions.errors import InputError

LONGEST_EPISODE = 50_000


def require_end(lengths: np.ndarray, limit: int = 0) -> None:
    """The `lengths` are those of episodes that are still running, and the `limit` is the environment's own."""
    if lengths.max() >= (limit := max(limit, LONGEST_EPISODE)):
        raise InputError(
            f"An episode was still running after {limit:,} steps, so it has no return; give the environment a time "
            "limit, with TimeLimit or --env-kwargs '{\"max_episode_steps\": 1000}'."
        )


def require_ends(variables: dict[str, Any], _: dict[str, Any]) -> None:
    """A `callback` for Stable-Baselines3's `evaluate_policy`, which calls it before it clears a finished length.

    Only copy `i` counts, as the length of one that has played all its episodes is never cleared.
    """
    require_end(variables["current_lengths"][[variables["i"]]] - 1)
