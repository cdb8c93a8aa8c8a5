"""HDF5 files: one table of arrays, as in D4RL, or a group for each episode, as in robomimic."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from latent_actions.data.episode import Episode
from latent_actions.data.extras import optional
from latent_actions.data.limits import require_array_size, require_expansion
from latent_actions.data.readers.arrays import episodes_from_arrays
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.folders import natural
from latent_actions.data.readers.names import OBSERVATIONS
from latent_actions.errors import InputError


def read(path: Path, context: ReadContext) -> Iterator[Episode]:
    with optional("h5py", "hdf5").File(path, "r") as file:
        tables = _tables(datasets(file), context)
        for group in sorted(tables, key=natural):
            for episode in episodes_from_arrays(tables[group], context.name(path), context):
                yield replace(episode, first_frame=None) if len(tables) > 1 else episode


def datasets(file: Any) -> dict[str, Any]:
    """Every array of an open file by its path, once all are found to be within the limits and within the file."""
    h5py = optional("h5py", "hdf5")
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    outside = [name for name, link in links.items() if isinstance(link, h5py.ExternalLink)]
    found = {} if outside else {name: item for name in links if isinstance(item := file[name], h5py.Dataset)}
    if outside := outside or [name for name, array in found.items() if array.is_virtual or array.external]:
        raise InputError(
            f"`{outside[0]}` points to another file, which is never followed; copy the data into this one."
        )
    found = {name: array for name, array in found.items() if array.shape is not None}
    for array in found.values():
        require_array_size(array.shape, array.dtype.itemsize)
    require_expansion(sum(array.nbytes for array in found.values()))
    return found


def _tables(arrays: dict[str, Any], context: ReadContext) -> dict[str, dict[str, Any]]:
    """The outermost groups that hold observations, each with its arrays."""
    names = "|".join(map(re.escape, (*OBSERVATIONS, *context.keys)))
    groups = {found[1] for name in arrays if (found := re.match(f"((?:[^/]+/)*?)(?i:{names})(?:/|$)", name))}
    depth = min((group.count("/") for group in groups), default=0)
    tables: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, array in arrays.items():
        *parents, rest = name.split("/", depth)
        if (group := "".join(f"{parent}/" for parent in parents)) in groups and len(parents) == depth:
            tables[group][rest] = array
    return tables or {"": arrays}
