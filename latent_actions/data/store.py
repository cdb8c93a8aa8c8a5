"""The on-disk dataset: `.npy` shards of whole episodes, and a JSON manifest that is written last."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
from gymnasium import spaces

from latent_actions.data.capture import Capture
from latent_actions.data.episode import FRAME_COLUMNS, STEP_COLUMNS, Episode, blocks
from latent_actions.errors import InputError
from latent_actions.spaces import action_spec, stored_spec
from latent_actions.storage.files import (
    claim_folder,
    member,
    read_manifest,
    reading,
    replacing,
    require_space,
    write_manifest,
)
from latent_actions.storage.locks import locked

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
SHARD_BYTES, LEAST_MAPPED_BYTES = 128 * 2**20, 2**20
SHARD_FILES = f"shard-{'[0-9a-f]' * 8}-{'[0-9]' * 5}-*.npy"
COLUMNS = (*FRAME_COLUMNS, *STEP_COLUMNS)
DETAILS = ("ending", "environment", "level", "source", "first_frame", "success")


def is_dataset(folder: Path) -> bool:
    """Whole or not. Other programs name their files manifest.json too."""
    manifest = folder / MANIFEST
    return any(folder.glob("shard-*-observations.npy")) or (
        manifest.is_file() and b'"latent-actions/' in manifest.read_bytes()
    )


def claim(folder: Path) -> None:
    """Refuse a folder that holds anything but a dataset."""
    claim_folder(folder, MANIFEST, "dataset", FORMAT_VERSION, SHARD_FILES)


def write(
    folder: Path, episodes: Iterable[Episode], action_space: spaces.Space | None, capture: Capture | None = None
) -> None:
    """Stream `episodes` to `folder`, holding one shard in memory at a time."""
    with locked(folder):
        claim(folder)
        if isinstance(episodes, Sequence):
            require_space(folder, sum(getattr(e, name).nbytes for e in episodes for name in _layout(e)))
        # Fresh names keep the old dataset whole until the manifest is replaced, even if it is what we are reading.
        stem = f"shard-{secrets.token_hex(4)}"
        try:
            written = [_write_shard(folder, f"{stem}-{n:05d}", group) for n, group in enumerate(shards(episodes))]
        except BaseException:
            for file in folder.glob(f"{stem}-*.npy"):
                file.unlink()
            raise
        space = None if action_space is None else action_spec(action_space).to_json()
        content = {"action_space": space, "capture": asdict(capture or Capture()), "shards": written}
        write_manifest(folder / MANIFEST, "dataset", FORMAT_VERSION, content, indent=None)
        claim(folder)  # This clears the shards that the manifest no longer lists.


def read(folder: Path) -> tuple[list[Episode], spaces.Space | None, Capture]:
    manifest = read_manifest(folder / MANIFEST, "dataset", FORMAT_VERSION)
    with reading(folder / MANIFEST):
        episodes = [episode for shard in manifest["shards"] for episode in _read_shard(folder, shard)]
        space = manifest["action_space"]
        capture = Capture.from_json(manifest.get("capture", {}))
        return episodes, space and stored_spec(space).space, capture


def _layout(episode: Episode) -> dict[str, tuple[np.dtype, tuple[int, ...]]]:
    return {
        name: (column.dtype, column.shape[1:]) for name in COLUMNS if (column := getattr(episode, name)) is not None
    }


def shards(episodes: Iterable[Episode]) -> Iterator[list[Episode]]:
    """Runs of episodes that together fit a shard, and whose columns, where they have them, are of one kind."""
    group: list[Episode] = []
    size, layout = 0, dict[str, Any]()
    for episode in episodes:
        own = _layout(episode)
        if group and (size + episode.observations.nbytes > SHARD_BYTES or own | layout != layout | own):
            yield group
            group, size, layout = [], 0, {}
        group.append(episode)
        size, layout = size + episode.observations.nbytes, layout | own
    if group:
        yield group


def _write_shard(folder: Path, stem: str, episodes: list[Episode]) -> dict[str, Any]:
    files = {}
    for name in COLUMNS:
        if columns := [column for episode in episodes if (column := getattr(episode, name)) is not None]:
            files[name] = f"{stem}-{name}.npy"
            with replacing(folder / files[name], sum(column.nbytes for column in columns)) as file:
                _save_joined(file, columns)
    return {"files": files, "episodes": [_entry(episode, files) for episode in episodes]}


def _entry(episode: Episode, columns: Iterable[str]) -> dict[str, Any]:
    details = {name: getattr(episode, name) for name in DETAILS}
    details["without"] = [name for name in columns if getattr(episode, name) is None] or None
    return {"length": len(episode), **{name: value for name, value in details.items() if value is not None}}


def _save_joined(file: IO[bytes], arrays: list[np.ndarray]) -> None:
    """`numpy.save` of their concatenation, which is never built."""
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    np.lib.format.write_array_header_1_0(file, {"descr": arrays[0].dtype.str, "fortran_order": False, "shape": shape})
    for array in arrays:
        file.writelines(block.tobytes() for block in blocks(array))


def _read_shard(folder: Path, shard: dict[str, Any]) -> Iterator[Episode]:
    columns: list[dict[str, Any]] = [{} for _ in shard["episodes"]]
    for name, filename in shard["files"].items():
        having = [index for index, entry in enumerate(shard["episodes"]) if name not in entry.get("without", ())]
        edges = [0, *accumulate(shard["episodes"][index]["length"] + (name in FRAME_COLUMNS) for index in having)]
        with reading(member(folder, filename)):
            array = np.asarray(np.load(folder / filename, mmap_mode="r", allow_pickle=False))
            if len(array) != edges[-1]:
                raise ValueError(f"{len(array)} rows where the manifest has {edges[-1]}")
        # Every mapped file counts towards the limit on open ones.
        if name in STEP_COLUMNS or array.nbytes < LEAST_MAPPED_BYTES:
            array = array.copy()
            array.flags.writeable = False
        for index, (start, stop) in zip(having, pairwise(edges), strict=True):
            columns[index][name] = array[start:stop]
    for entry, own in zip(shard["episodes"], columns, strict=True):
        try:
            yield Episode(**own, **{name: entry[name] for name in DETAILS if name in entry})
        except InputError as error:
            raise InputError(f"{folder}: {error}") from None
