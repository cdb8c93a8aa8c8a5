"""The on-disk dataset: `.npy` shards of whole episodes, and a JSON manifest that is written last."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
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
SHARD_BYTES = 128 * 2**20
SHARD_FILES = f"shard-{'[0-9a-f]' * 8}-{'[0-9]' * 5}-*.npy"
COLUMNS = (*FRAME_COLUMNS, *STEP_COLUMNS)
DETAILS = ("ending", "environment", "level", "source", "first_frame")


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


def _layout(episode: Episode) -> dict[str, tuple[int, ...]]:
    return {name: column.shape[1:] for name in COLUMNS if (column := getattr(episode, name)) is not None}


def shards(episodes: Iterable[Episode]) -> Iterator[list[Episode]]:
    """Runs of episodes that have the same columns and together fit a shard."""
    group: list[Episode] = []
    size = 0
    for episode in episodes:
        if group and (size + episode.observations.nbytes > SHARD_BYTES or _layout(episode) != _layout(group[0])):
            yield group
            group, size = [], 0
        group.append(episode)
        size += episode.observations.nbytes
    if group:
        yield group


def _write_shard(folder: Path, stem: str, episodes: list[Episode]) -> dict[str, Any]:
    files = {name: f"{stem}-{name}.npy" for name in _layout(episodes[0])}
    for name, filename in files.items():
        columns = [getattr(episode, name) for episode in episodes]
        with replacing(folder / filename, sum(column.nbytes for column in columns)) as file:
            _save_joined(file, columns)
    details = [
        {"length": len(e), **{name: value for name in DETAILS if (value := getattr(e, name)) is not None}}
        for e in episodes
    ]
    return {"files": files, "episodes": details}


def _save_joined(file: IO[bytes], arrays: list[np.ndarray]) -> None:
    """`numpy.save` of their concatenation, which is never built."""
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    np.lib.format.write_array_header_1_0(file, {"descr": arrays[0].dtype.str, "fortran_order": False, "shape": shape})
    for array in arrays:
        file.writelines(block.tobytes() for block in blocks(array))


def _read_shard(folder: Path, shard: dict[str, Any]) -> Iterator[Episode]:
    transitions = sum(entry["length"] for entry in shard["episodes"])
    arrays = {}
    for name, filename in shard["files"].items():
        with reading(member(folder, filename)):
            arrays[name] = np.asarray(np.load(folder / filename, mmap_mode="r", allow_pickle=False))
            rows = transitions + len(shard["episodes"]) * (name in FRAME_COLUMNS)
            if len(arrays[name]) != rows:
                raise ValueError(f"{len(arrays[name])} rows where the manifest has {rows}")
        if name in STEP_COLUMNS:  # They are small, and every mapped file counts towards the limit on open ones.
            arrays[name] = arrays[name].copy()
            arrays[name].flags.writeable = False
    start = 0
    for index, entry in enumerate(shard["episodes"]):
        stop = start + entry["length"]
        columns: dict[str, Any] = {
            name: array[start + index : stop + index + 1] if name in FRAME_COLUMNS else array[start:stop]
            for name, array in arrays.items()
        }
        try:
            yield Episode(**columns, **{name: entry[name] for name in DETAILS if name in entry})
        except InputError as error:
            raise InputError(f"{folder}: {error}") from None
        start = stop
