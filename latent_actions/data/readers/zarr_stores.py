"""Zarr stores, as a folder or zipped, such as Diffusion Policy's replay buffers."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from latent_actions.data.episode import Episode
from latent_actions.data.extras import optional
from latent_actions.data.limits import require_array_size
from latent_actions.data.readers import groups
from latent_actions.data.readers.context import ReadContext
from latent_actions.errors import InputError

GROUP = (".zgroup", "zarr.json")


def is_store(path: Path) -> bool:
    return (path.suffix.lower() == ".zip" and path.is_file()) or any((path / name).is_file() for name in GROUP)


def read(path: Path, context: ReadContext) -> Iterator[Episode]:
    zarr, codecs = optional("zarr", "zarr"), optional("numcodecs.registry", "zarr").codec_registry
    root = "" if path.is_dir() else _root(path)
    with ExitStack() as stack:
        store = str(path) if path.is_dir() else stack.enter_context(closing(zarr.storage.ZipStore(path, mode="r")))
        pickle = codecs.pop("pickle")  # A store may name it as an array's filter, and could then run any code.
        try:
            arrays = dict(_arrays(zarr.open_group(store, mode="r", path=root)))
        finally:
            codecs["pickle"] = pickle
        yield from groups.episodes(arrays, path, context)


def _root(path: Path) -> str:
    """A zip file may hold the store's folder, and not only what is in it."""
    with zipfile.ZipFile(path) as archive:
        if not (groups := [name.rpartition("/")[0] for name in archive.namelist() if Path(name).name in GROUP]):
            raise InputError("It is a zip file that holds no Zarr store; unpack it, and give the folder.")
    return min(groups, key=len)


def _arrays(group: Any) -> Iterator[tuple[str, Any]]:
    for _, array in group.arrays():
        require_array_size(array.shape, array.dtype.itemsize)
        yield array.path, array
    for _, child in group.groups():
        yield from _arrays(child)
