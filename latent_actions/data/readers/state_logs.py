"""A table with a row for each step and a column for each number: which columns are what."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from latent_actions.data.episode import Episode
from latent_actions.data.readers.arrays import episodes_from_arrays, note_unused
from latent_actions.data.readers.arrow import as_array, is_numeric, is_text, pyarrow
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.names import (
    COLUMNS,
    COUNTERS,
    FLAGS,
    NEXT_OBSERVATIONS,
    OBSERVATIONS,
    SUCCESS,
    named,
    plain,
    with_roles,
)
from latent_actions.data.readers.text import NUMBER, bare
from latent_actions.errors import InputError

COPIES = ("env", "env_id", "env_index", "env_idx", "worker")
ROLES = COLUMNS | COUNTERS | SUCCESS | {"step": ("step", "frame", *COUNTERS["step"]), "copy": COPIES}
BOOKKEEPING = {*chain(*ROLES.values()), "", "index", "unnamed", "id", "seed", "date", "prev", "info", "infos"}
"""A column whose name begins with one of these words is no observation, unless `keys` says so."""
GIVEAWAYS = {"action", "actions", "reward", "rewards", "return", "next", "success", "timestamp"}
"""Nor is one whose name has one of these anywhere."""
NUMBER_LIKE = r"^\s*[-+−'(]?[.,]?\d+([ ,.'’]\d{3})*([.,]\d+)?([eE][-+]?\d+)?\s*[^\d.]{0,5}$"
PLAIN_NUMBER = rf"^\s*{NUMBER}\s*$"


def episodes(table: Any, source: str, context: ReadContext) -> Iterator[Episode]:
    if not (columns := _columns(table)):
        return
    columns = with_roles(columns, context, ROLES)
    bared = Counter(map(bare, columns))
    unique = {bare(name): name for name in columns if bared[bare(name)] == 1}
    roles = {role: unique[name] for role, name in named(unique, ROLES).items() if role not in context.options.named}
    roles |= named(columns, ROLES)
    if "success" in roles and (roles["success"] in context.keys or not is_numeric(columns[roles["success"]])):
        del roles["success"]
    free = [name for name, column in columns.items() if name not in roles.values() and _may_be_numbers(column)]
    groups = _observed(free, list(columns), context)
    if not context.options.no_actions:
        groups["actions"] = [roles["actions"]] if "actions" in roles else parts_of(free, COLUMNS["actions"])
        groups |= {COLUMNS[role][0]: [roles[role]] for role in ("rewards", "known") if role in roles}
    arrays = {name: _joined(columns, group, context) for name, group in groups.items() if group}
    _require_filled(arrays, groups)
    if (actions := arrays.get("actions")) is not None and actions.dtype.kind == "f":
        blank = np.isnan(actions).reshape(len(actions), -1).all(1)
        arrays["action_known"] = np.where(blank, 0, arrays.get("action_known", 1))
    for role in (role for role in (*FLAGS, "valid", "success") if role in roles):
        arrays[ROLES[role][0]] = _numbers(columns[roles[role]], roles[role])
    arrays |= _counters(columns, roles)
    if "copy" in roles and "episode" not in roles:  # The flags still say where each copy's episodes end.
        begins = np.diff(arrays.pop("episode"), prepend=0) > 0
        arrays["episode_starts"] = begins | (arrays.get("episode_starts", 0) != 0)
    note_unused(columns.keys() - {*roles.values(), *chain(*groups.values())} - {""}, bool(context.keys), context)
    yield from episodes_from_arrays(arrays, source, context)


def _columns(table: Any) -> dict[str, Any]:
    """Without the rows that are blank throughout."""
    for name, count in Counter(map(plain, filter(None, table.column_names))).items():
        # `x` and `X` may well be two things.
        twice = [found for found in table.column_names if plain(found) == name]
        if count > len(set(twice)) or (count > 1 and named(twice, ROLES)):
            raise InputError(f"It has two columns named {twice[0]}; keep one.")
    filled = np.any([column.is_valid().to_numpy() for column in table.columns], 0)
    if not filled.any():
        return {}
    table = table if filled.all() else table.filter(filled)
    decoded = (c.cast(c.type.value_type) if hasattr(c.type, "index_type") else c for c in table.columns)
    return dict(zip(table.column_names, decoded, strict=True))


def _observed(free: list[str], names: list[str], context: ReadContext) -> dict[str, list[str]]:
    """The columns of each array of observations. Named ones become the `keys`, so later files may reorder them."""
    if not (context.keys and set(context.keys) <= set(names)):
        parts = parts_of(free, OBSERVATIONS)
        if parts and not context.options.keys and not context.default_keys and _is_vector(parts, OBSERVATIONS):
            return {"obs": parts, "next_obs": parts_of(free, NEXT_OBSERVATIONS)}
        for key in (key for key in context.keys if key not in names):
            raise InputError(f"It has no column {key!r}; choose `keys` among {', '.join(free) or 'its columns'}.")
        context.default_keys = tuple(parts or (name for name in free if _may_be_observed(name)))
    if not context.keys:
        raise InputError(
            f"None of its columns ({', '.join(names)}) holds observations; name them with `keys`, or if these are "
            "labels, give the file as `labelled`."
        )
    return {name: [name] for key in context.keys for name in (key, f"next_{key}") if name in names}


def _may_be_observed(name: str) -> bool:
    return bool(bare(name)) and _words(name)[0] not in BOOKKEEPING and not GIVEAWAYS.intersection(_words(name))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()) or [""]


def _suffixes(names: Sequence[str], prefixes: Sequence[str]) -> dict[str, list[str]]:
    """For each of `names` that begins with the first of `prefixes` to begin any, its further words."""
    words = {name: _words(name) for name in names}
    for prefix in map(_words, prefixes):
        if found := {name: own[len(prefix) :] for name, own in words.items() if own[: len(prefix)] == prefix}:
            return found
    return {}


def parts_of(names: Sequence[str], prefixes: Sequence[str]) -> list[str]:
    """Columns such as `obs_0` and `obs[1]` by their numbers, or else such as `obs_x` and `obs_y` as they come."""
    suffixes = {name: rest for name, rest in _suffixes(names, prefixes).items() if "next" not in rest}
    numbered = {name: int(rest[0]) for name, rest in suffixes.items() if len(rest) == 1 and rest[0].isdecimal()}
    return sorted(numbered, key=numbered.__getitem__) or list(suffixes)


def _is_vector(parts: Sequence[str], prefixes: Sequence[str]) -> bool:
    return all(word.isdecimal() for rest in _suffixes(parts, prefixes).values() for word in rest)


def _joined(columns: dict[str, Any], group: list[str], context: ReadContext) -> np.ndarray:
    names = context.options.action_names if named(group, {"actions": COLUMNS["actions"]}) else ()
    arrays = [_indices(columns[n], names) if names and is_text(columns[n]) else _numbers(columns[n], n) for n in group]
    return arrays[0] if len(arrays) == 1 else np.concatenate([array.reshape(len(array), -1) for array in arrays], 1)


def _may_be_numbers(column: Any) -> bool:
    """One slip of the keyboard makes text of a column, and must not make it vanish."""
    if not is_text(column):
        return is_numeric(column) and column.null_count < len(column)
    compute = pyarrow("compute")
    return bool(compute.any(compute.match_substring_regex(column, rf"{NUMBER_LIKE}|^\s*(\[|\([-\d])")).as_py())


def _numbers(column: Any, name: str) -> np.ndarray:
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if not is_text(column):
        return as_array(column, name)
    arrow, compute = pyarrow(), pyarrow("compute")
    if compute.all(
        compute.match_substring_regex(column, r"^\s*[\[(][^\[(]*[\])]\s*$")
    ).as_py():  # A vector, as printed.
        cells = compute.utf8_trim_whitespace(compute.replace_substring_regex(column, r"[\[\](),]", " "))
        lists = compute.utf8_split_whitespace(cells)
        if compute.all(compute.match_substring_regex(compute.list_flatten(lists), PLAIN_NUMBER)).as_py():
            return as_array(lists.cast(arrow.list_(arrow.float64())), name)
    row = max(0, compute.index(compute.match_substring_regex(column, PLAIN_NUMBER), False).as_py())
    cure = "choose `keys` or `roles`"
    if _words(name)[0] in COLUMNS["actions"]:
        cure = "list the names in order in `action_names`"
    raise InputError(f"Row {row} has {column[row].as_py()!r} under `{name}`; give plain numbers, or {cure}.")


def _indices(column: Any, names: Sequence[str]) -> np.ndarray:
    known = {plain(name): index for index, name in enumerate(names)}
    cells = column.to_pylist()
    for row in (row for row, cell in enumerate(cells) if cell and plain(cell) not in known):
        raise InputError(f"Row {row} has the action {cells[row]!r}; use one of {', '.join(names)}.")
    return np.array([known[plain(cell)] if cell else -1 for cell in cells])


def _require_filled(arrays: dict[str, np.ndarray], groups: dict[str, list[str]]) -> None:
    for name in (name for name in arrays if name not in ("actions", "rewards")):
        for row, part in np.argwhere(~np.isfinite(arrays[name].reshape(len(arrays[name]), -1)))[:1]:
            column = groups[name][min(part, len(groups[name]) - 1)]
            raise InputError(f"Row {row} has no finite number under `{column}`; fill it in, or choose `keys`.")


def _counters(columns: dict[str, Any], roles: dict[str, str]) -> dict[str, np.ndarray]:
    """Each row's `episode` and `step`, as far as they are told, once the rows are found to be in order."""
    found, rows = {}, len(next(iter(columns.values())))
    begins, ids = np.arange(rows) == 0, []
    for name in (roles[role] for role in ("copy", "episode") if role in roles):
        if columns[name].null_count:
            raise InputError(f"Row {columns[name].is_null().index(True)} has no `{name}`; fill it in on every row.")
        ids.append(columns[name].combine_chunks().dictionary_encode().indices.to_numpy())
        begins[1:] |= np.diff(ids[-1]) != 0
        found["episode"] = begins.cumsum()
    unsorted = bool(ids) and begins.sum() > rows / 2 and begins.sum() > np.unique(ids, axis=1).shape[1]
    step = columns[roles["step"]] if "step" in roles else None
    if step is not None and (is_numeric(step) or hasattr(step.type, "tz")):
        found["step"] = as_array(step if is_numeric(step) else step.cast("int64"), roles["step"])
        moves = np.diff(found["step"].astype(np.float64), axis=0)[~begins[1:]]
        unsorted |= (moves > 0).sum() < 1.5 * (moves < 0).sum()
    if unsorted:
        order = ", then ".join(f"`{roles[role]}`" for role in ("copy", "episode", "step") if role in roles)
        raise InputError(f"Its rows do not follow each other in time; sort them by {order}, or give `--roles step=`.")
    return found
