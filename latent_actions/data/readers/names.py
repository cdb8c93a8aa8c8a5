"""What each array of a table holds, by its name. The entries of Dict observations are named like `obs/camera`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

from latent_actions.data.parts import LEFT_OUT
from latent_actions.data.readers.context import ReadContext
from latent_actions.errors import InputError

OBSERVATIONS = ("observations", "obs", "observation", "states", "state")
NEXT_OBSERVATIONS = (*(f"next_{name}" for name in OBSERVATIONS), "obs_next", "new_obs")
COLUMNS = {
    "actions": ("actions", "acts", "action", "act"),
    "rewards": ("rewards", "rews", "reward", "rew"),
    "known": ("action_known", "actions_known"),
    "starts": ("episode_starts", "is_first", "episode_start", "first", "firsts"),
    "dones": ("dones", "done", "is_last"),
    "terminated": ("terminals", "terminated", "terminations", "terminal", "is_terminal", "termination"),
    "truncated": ("timeouts", "truncated", "truncations", "timeout", "is_truncated", "truncation"),
}
FLAGS = ("starts", "dones", "terminated", "truncated")
COUNTERS = {
    "episode": (
        *("episode", "episode_id", "episode_index", "episode_idx", "episode_number", "episode_ids", "episodes"),
        *("ep", "eps_id", "trajectory", "trajectory_id", "traj_id"),
    ),
    "step": ("step", "steps", "step_index", "timestep", "timesteps", "frame_index", "t"),
}
"""They count through the rows. Other things go by these names too, so one of another shape is only passed over."""
EXTENTS = {"ends": ("episode_ends",), "lengths": ("episode_lengths", "ep_lengths", "traj_lengths")}
"""They have an entry for each episode."""
UNNAMED = "arr_0"
Table = Mapping[str, Any]
"""An array is anything with `shape`, `dtype` and slicing, so that it can stay on disk."""


@dataclass(frozen=True)
class Observed:
    """The names of the arrays that hold the observations and any next ones, and the `keys` that they stand for."""

    keys: tuple[str, ...]
    current: list[str]
    following: list[str]


@lru_cache(4096)
def plain(name: str) -> str:
    """`Episode ID`, `episodeId` and `episode_id` are one name."""
    return re.sub(r"[\s_-]", "", name.casefold())


def is_among(name: str, names: Sequence[str]) -> bool:
    """Whether `name` is one of `names`, or an entry of one."""
    return name in names or plain(re.split("[/.]", name)[0]) in map(plain, names)


def is_needed(name: str, context: ReadContext) -> bool:
    following = [f"next_{key}" for key in context.keys]
    known = (*OBSERVATIONS, *NEXT_OBSERVATIONS, *chain(*COLUMNS.values()), *context.keys, *following, UNNAMED)
    return is_among(name, known)


def is_known(name: str, context: ReadContext) -> bool:
    """Whether an array of this name may have a part in a table."""
    return is_needed(name, context) or is_among(name, [*chain(*COUNTERS.values(), *EXTENTS.values())])


def named(arrays: Sequence[str] | Table, roles: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The name of the array that has each role."""
    spelled = {plain(name): name for name in sorted(arrays)}
    return {role: spelled[plain(n)] for role, names in roles.items() for n in reversed(names) if plain(n) in spelled}


def observed(arrays: Table, context: ReadContext) -> Observed:
    entries, following, keys = _entries(arrays, OBSERVATIONS), _entries(arrays, NEXT_OBSERVATIONS), context.keys
    if keys and all(key in arrays for key in keys) and not all(key in entries for key in keys):
        entries = {key: key for key in keys}
        following = {key: f"next_{key}" for key in keys if f"next_{key}" in arrays}
    elif "" in entries and not context.options.keys:
        return Observed((), [entries[""]], [following[""]] if "" in following else [])
    elif list(arrays) == [UNNAMED]:
        return Observed((), [UNNAMED], [])
    if not entries:
        raise InputError(
            f"There is no array named `observations` or `obs` among {sorted(arrays)}; name the one to use with `keys`."
        )
    if not keys and context.like and context.like.capture.entries.keys() == entries.keys():
        keys = tuple(context.like.capture.entries)
    elif not keys:
        keys = tuple(key for key in entries if arrays[entries[key]].dtype.kind in "biuf") or tuple(entries)
        context.note(LEFT_OUT, len(keys) < len(entries), ", ".join(key for key in entries if key not in keys))
    if missing := [key for key in keys if key not in entries]:
        offered = [key for key in entries if key] or sorted(arrays)
        raise InputError(f"The observations have no entry {missing[0]!r}; choose `keys` among {', '.join(offered)}.")
    numeric = [key for key in keys if arrays[entries[key]].dtype.kind in "biuf"]
    if numeric and (others := [key for key in keys if key not in numeric]):
        raise InputError(
            f"The observations' entry {others[0]!r} does not hold numbers; choose `keys` among {', '.join(numeric)}."
        )
    complete = all(key in following for key in keys)
    return Observed(keys, [entries[key] for key in keys], [following[key] for key in keys] if complete else [])


def _entries(arrays: Table, names: Sequence[str]) -> dict[str, str]:
    """The arrays under the first of `names` that has any, by their keys. One that is no Dict has the key ''."""
    for name in names:
        if found := [array for array in sorted(arrays) if is_among(array, [name])]:
            return {re.sub("^[^/.]*.?", "", array): array for array in found}
    return {}
