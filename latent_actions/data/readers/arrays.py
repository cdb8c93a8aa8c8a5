"""Cutting a table of named arrays, one row for each step, into episodes."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from latent_actions.data.episode import Ending, Episode, as_actions, as_observations
from latent_actions.errors import InputError

NAMES = {
    "observations": ("observations", "obs"),
    "next_observations": ("next_observations", "next_obs"),
    "actions": ("actions", "acts"),
    "rewards": ("rewards",),
    "starts": ("episode_starts",),
    "dones": ("dones", "done"),
    "terminated": ("terminals", "terminated", "terminations"),
    "truncated": ("timeouts", "truncated", "truncations"),
}
KNOWN_KEYS = frozenset(key for keys in NAMES.values() for key in keys)
FLAGS = ("starts", "dones", "terminated", "truncated")


def episodes_from_arrays(arrays: Mapping[str, np.ndarray], *, source: str) -> list[Episode]:
    """Row t holds an observation, the action taken from it, and flags that mark an episode's first or last row.

    Without `next_observations` the step out of an episode's last row has no known result, and is dropped.
    """
    table = {name: arrays[key] for name, keys in NAMES.items() for key in reversed(keys) if key in arrays}
    if "observations" not in table:
        raise InputError(f"There is no array named `observations` or `obs` among {sorted(arrays)}; save one.")
    observations = as_observations(table.pop("observations"))
    rows = len(observations)
    following = as_observations(table.pop("next_observations")) if "next_observations" in table else None
    if following is not None and following.shape != observations.shape:
        raise InputError(
            f"The observations have shape {observations.shape} and the next observations {following.shape}; "
            "give one of each for every step."
        )
    for name, column in table.items():
        if column.shape[:1] != (rows,) and (following is not None or column.shape[:1] != (rows - 1,)):
            raise InputError(
                f"There are {rows} observations and `{NAMES[name][0]}` has shape {column.shape}; "
                "give one entry for each observation."
            )
    flags = {name: _flags(name, table.get(name), rows) for name in FLAGS}
    last = flags["dones"] | flags["terminated"] | flags["truncated"] | np.roll(flags["starts"], -1)
    if following is not None:
        last[:-1] |= (following[:-1] != observations[1:]).any(axis=tuple(range(1, observations.ndim)))
    last[-1:] = True
    actions = as_actions(table["actions"]) if "actions" in table else None
    rewards = table["rewards"].reshape(-1) if "rewards" in table else None

    episodes = []
    for start, stop in pairwise([0, *(np.flatnonzero(last) + 1)]):
        frames, ending = observations[start:stop], _ending(flags, stop - 1)
        if following is not None:
            frames = np.concatenate([frames, following[stop - 1 : stop]])
        steps = slice(start, start + len(frames) - 1)
        if len(frames) > 1:
            episodes.append(
                Episode(
                    frames,
                    actions=None if actions is None else actions[steps],
                    rewards=None if rewards is None else rewards[steps],
                    ending=ending,
                    source=source,
                )
            )
    if not episodes:
        raise InputError("The data is empty; give at least one episode of two or more observations.")
    return episodes


def _flags(name: str, column: np.ndarray | None, rows: int) -> np.ndarray:
    flags = np.zeros(rows, bool)
    if column is not None:
        if column.size != len(column) or not np.isin(column, (0, 1)).all():
            raise InputError(f"`{NAMES[name][0]}` holds values other than 0 and 1; give one true or false a row.")
        flags[: len(column)] = column.reshape(-1)
    return flags


def _ending(flags: dict[str, np.ndarray], row: int) -> Ending:
    if flags["terminated"][row]:
        return "terminated"
    return "truncated" if flags["truncated"][row] else "unknown"
