"""HDF5 files: one table of arrays, as in D4RL, or a group for each episode, as in robomimic."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from latent_actions.data.episode import Episode
from latent_actions.data.extras import optional
from latent_actions.data.limits import require_array_size, require_expansion
from latent_actions.data.readers import groups
from latent_actions.data.readers.context import ReadContext
from latent_actions.errors import InputError


def read(path: Path, context: ReadContext) -> Iterator[Episode]:
    with optional("h5py", "hdf5").File(path, "r") as file:
        yield from groups.episodes(datasets(file), path, context)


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
