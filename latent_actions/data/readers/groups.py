"""From all the arrays of a file, by their paths, to the tables that they form."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from latent_actions.data.episode import Episode
from latent_actions.data.readers.arrays import episodes_from_arrays, note_unused
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.encoded import decoded
from latent_actions.data.readers.folders import EPISODE, natural
from latent_actions.data.readers.names import FLAGS, OBSERVATIONS, ROLES, Table, is_among, role_of, with_roles

NUMBERED = (rf"(?P<number>{EPISODE})[_-](?P<name>.+)", r"(?P<name>.+?)[_/-]?(?P<number>\d+)")
ASIDE = ("info", "infos", "metadata", "next", "prev", *OBSERVATIONS)
"""Nothing in a group of such a name has a role."""


def episodes(arrays: Table, path: Path, context: ReadContext) -> Iterator[Episode]:
    wanted = (*context.options.named.get("observations", OBSERVATIONS), *context.keys)
    tables, others = _tables(_by_number(arrays, wanted), wanted)
    note_unused(others, False, context)
    context.alone &= len(tables) == 1
    context.ragged = len({max((a.shape[:1] for a in table.values()), default=()) for table in tables.values()}) > 1
    for group in sorted(tables, key=natural):
        table = _plainly_named(with_roles(tables[group], context, group=group), context)
        seen, whole = (*wanted, "observations", *ROLES["next_observations"]), bool(re.search(f"{EPISODE}/", group))
        table |= {name: decoded(array, path, context) for name, array in table.items() if is_among(name, seen)}
        if "actions" in context.options.named and (parts := [n for n in table if n.startswith("actions/")]):
            table["actions"] = np.column_stack([table.pop(name)[:] for name in parts])
        for episode in episodes_from_arrays(table, context.name(path), context, whole=whole):
            yield replace(episode, first_frame=None) if len(tables) > 1 else episode


def _by_number(arrays: Table, wanted: tuple[str, ...]) -> Table:
    """`obs_3` as `3/obs`, and `ep3_obs` as `ep3/obs`, if the numbers are those of episodes and not of columns."""
    for pattern in () if any(name in arrays for name in wanted) else NUMBERED:
        found = {name: match for name in arrays if (match := re.fullmatch(pattern, name))}
        kinds = {name: (found[name]["name"] if name in found else name).rpartition("/")[2] for name in arrays}
        seen = [name for name in found if is_among(kinds[name], wanted)]
        actions = {name for name in arrays if role_of(kinds[name]) == "actions"}
        shapes = {arrays[name].shape for name in seen}
        are_columns = len(shapes) == 1 and len(min(shapes)) == 1
        are_entries = not actions and any("/" in name for name in seen)
        if seen and actions <= found.keys() and not are_columns and not are_entries:
            return {found[n].expand(r"\g<number>/\g<name>") if n in found else n: array for n, array in arrays.items()}
    return arrays


def _tables(arrays: Table, wanted: tuple[str, ...]) -> tuple[dict[str, dict[str, Any]], set[str]]:
    """The groups that hold observations, each with its arrays, and the names that are left. A single one gets those.

    They are the groups named as episodes, at any depth, or else the outermost.
    """
    holding = re.compile(f"((?:[^/]+/)*?)(?i:{'|'.join(map(re.escape, wanted))})(?:/|$)")
    groups = {found[1] for name in arrays if (found := holding.match(name))}
    depth = min((group.count("/") for group in groups), default=0)
    numbered = {group for group in groups if depth and re.search(f"{EPISODE}/", group)}
    groups = numbered or {group for group in groups if group.count("/") == depth} or {""}
    tables: dict[str | None, dict[str, Any]] = defaultdict(dict)
    for name, array in arrays.items():
        group = next((own for own in accumulate(re.findall("[^/]*/", name), initial="") if own in groups), None)
        tables[group][name.removeprefix(group or "")] = array
    if len(groups) == 1:
        return {group: tables[None] | tables[group] for group in groups}, set()
    return {group: tables[group] for group in groups if tables[group]}, set(tables[None])


def _plainly_named(table: dict[str, Any], context: ReadContext) -> dict[str, Any]:
    """Gives a role's usual name to the one array that has it in another group, or behind the observations' prefix."""
    # TorchRL keeps a step's results under `next`.
    for name in [name for name in table if name.startswith(("next/", "next."))]:
        table[name[5:] if role_of(name[5:]) in ("rewards", *FLAGS) else f"next_{name[5:]}"] = table.pop(name)
    ending = re.compile(f"(?i)(.+?[_ -])(?:{'|'.join(OBSERVATIONS)})")
    prefixes = [found[1] for name in context.keys or table if (found := ending.fullmatch(name))]
    prefixes = [own for own in prefixes if any(own + name in table for name in ROLES["actions"]) or len(table) == 1]
    taken, candidates = {*map(role_of, table), *context.options.named}, defaultdict(list)
    for name in (name for name in table if name not in context.keys and not is_among(name, ASIDE)):
        own = name.removeprefix(prefixes[0]) if len(prefixes) == 1 else name
        candidates[role_of(own.rpartition("/")[2])].append(name)
    for role, (name, *others) in candidates.items():
        if role and role not in taken and not others and not ("observations" in role and context.keys):
            table[ROLES[role][0]] = table.pop(name)
    return table
