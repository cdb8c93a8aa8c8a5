"""Which reader takes which files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from latent_actions.data import store
from latent_actions.data.capture import Capture
from latent_actions.data.episode import Episode, blocks, renumbered
from latent_actions.data.minari_export import METADATA, data_folder
from latent_actions.data.readers import hdf5, images, lerobot, minari, tables, video, zarr_stores
from latent_actions.data.readers.context import ReadContext, naming
from latent_actions.data.readers.folders import listing
from latent_actions.data.readers.names import OBSERVATIONS, is_among
from latent_actions.data.readers.numpy_files import read_npy, read_npy_table, read_npz
from latent_actions.errors import InputError
from latent_actions.storage.files import reading

READERS: dict[str, Callable[..., Iterator[Episode]]] = {
    **dict.fromkeys(video.SUFFIXES, video.read),
    ".npz": read_npz,
    ".npy": read_npy,
    ".h5": hdf5.read,
    ".hdf5": hdf5.read,
    **dict.fromkeys(tables.OPENERS, tables.read),
}
FORMATS = (
    f"a dataset, a Minari or LeRobot dataset, a Zarr store, a folder of images, or files of type {', '.join(READERS)}"
)
STRAYS = "{count} images beside the recordings were left out ({examples})."
UNREAD = (
    *(".asf", ".dv", ".f4v", ".h264", ".h265", ".hevc", ".m2v", ".mjpeg", ".mxf", ".qt", ".rm", ".vob", ".y4m"),
    *(".apng", ".avif", ".dng", ".exr", ".heic", ".heif", ".jfif", ".jp2", ".jxl", ".tga"),
)
PASSED_OVER = "{count} videos or images were left out for their type ({examples}); convert them to mp4 or png."
Source = tuple[Path, Callable[[], Iterator[Episode]]]
"""The file or folder to name in a message, and what reads it."""


def sources(path: Path, context: ReadContext) -> list[Source]:
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path.")
    if zarr_stores.is_store(path):
        return [(path, partial(zarr_stores.read, path, context))]
    if not path.is_dir():
        if path.suffix.lower() in (".pkl", ".pickle"):
            raise InputError(f"{path} is a pickle, which could run any code; load it yourself and save it as an .npz.")
        if path.suffix.lower() not in READERS or not path.is_file():
            raise InputError(f"{path} is not in a format that can be read; give {FORMATS}.")
        return _files([path], context)
    if store.is_dataset(path):
        with reading(path):
            episodes, space, origin = store.read(path)
        if space is None and np.any(getattr(context.action_space, "start", 0)):
            episodes = renumbered(episodes, context.action_space)
        context.action_space = context.action_space if space is None else space
        context.names.update(episode.source for episode in episodes if episode.source)
        return [(path, partial(_stored, episodes, origin, context))]
    if data_folder(path):
        return [(path, partial(minari.read, path, context))]
    if lerobot.is_dataset(path) and not context.options.pattern:
        return lerobot.sources(path, context)
    return _folder(path, context)


def _stored(episodes: list[Episode], origin: Capture, context: ReadContext) -> Iterator[Episode]:
    if context.options.keys not in ((), origin.keys):
        raise InputError("A dataset holds one array of observations; give `keys` when converting the original.")
    if context.options.value_range not in (None, origin.value_range):
        raise InputError("A dataset's images are 8-bit already; give `value_range` when converting the original.")
    for episode in episodes:
        if context.settle(episode.observations.shape[1:], origin).size:
            episode = replace(episode, observations=context.fitted(blocks(episode.observations), origin))
        yield episode


def _files(files: list[Path], context: ReadContext) -> list[Source]:
    for file in files:
        with naming(file):
            if not file.is_file() or not file.stat().st_size:
                raise InputError("It is empty; restore it or remove it.")
    context.grey = all(file.suffix.lower() in video.SUFFIXES and video.is_grey(file) for file in files)
    return [(file, partial(READERS[file.suffix.lower()], file, context)) for file in files]


def _folder(root: Path, context: ReadContext) -> list[Source]:
    found = listing(root, context.options.pattern)
    for file in found:
        if file.match("shard-*-observations.npy") or (file.name == METADATA and data_folder(file.parent)):
            raise InputError(f"{root} has a whole dataset inside it; give that one's path, {file.parent}.")
    files = [file for file in found if READERS.get(file.suffix.lower(), tables.read) is not tables.read]
    recorded = {file.with_suffix("") for file in files}
    pictures = [file for file in found if file.suffix.lower() in images.SUFFIXES]
    beside = _by_folder([file for file in pictures if file.with_suffix("") not in recorded])
    series = [frames for group in beside.values() if len(frames := images.sequence(group, context)) > 1]
    # A few pictures among recordings are plots and thumbnails.
    if files and sum(map(len, series)) < max(8, len(files) + 1):
        series = []
    kinds = {READERS[file.suffix.lower()]: file for file in reversed(files)}
    if series:
        kinds[images.read] = series[0][0]
    if len(kinds) > 1 and not any(file.suffix.lower() in set(video.SUFFIXES) - set(video.RARE) for file in files):
        # Beside recordings of another kind, these are previews, or TypeScript.
        files = [file for file in files if file.suffix.lower() not in video.RARE]
        kinds.pop(video.read, None)
    for file in sorted({file for file in found if file.suffix.lower() in (*video.RARE, *UNREAD)} - set(files)):
        context.note(PASSED_OVER, 1, context.name(file))
    if len(kinds) > 1:
        examples = " and ".join(context.name(file) for file in kinds.values())
        raise InputError(f"{root} holds recordings of several kinds, such as {examples}; choose one with `pattern`.")
    # Beside other recordings, tables are labels and logs. Hugging Face's `datasets` leaves caches beside its own.
    logs = [file for file in found if file.suffix.lower() in tables.OPENERS and not file.match("cache-*.arrow")]
    if logs and not kinds:
        return _files(logs, context)
    zipped = [file for file in found if file.name.lower().endswith(".zarr.zip")]
    stores = dict.fromkeys([*zipped, *(up for file in found for up in file.parents if up.suffix == ".zarr")])
    if stores and not kinds:
        return [(one, partial(zarr_stores.read, one, context)) for one in stores]
    if not kinds:
        matching = f" that match {context.options.pattern!r}" if context.options.pattern else ""
        raise InputError(f"{root} holds no recordings{matching}; give {FORMATS}.")
    if series:
        for lone in (group[0] for group in beside.values() if len(group) == 1):
            context.note(STRAYS, 1, context.name(lone))
        context.grey = all(images.is_grey(file) for frames in series for file in frames)
        return [(frames[0].parent, partial(images.read, frames, context)) for frames in series]
    context.note(STRAYS, len(pictures), context.name(pictures[0]) if pictures else "")
    if read_npy not in kinds:
        return _files(files, context)
    return [source for folder, group in _by_folder(files).items() for source in _arrays(folder, group, context)]


def _arrays(folder: Path, files: list[Path], context: ReadContext) -> list[Source]:
    """A folder's `.npy` files are the columns of one table if they are named so, and otherwise one run each."""
    named = (*OBSERVATIONS, *context.keys, *context.options.named.get("observations", ()))
    if any(is_among(file.stem, named) or re.search("(?i)action|reward|done", file.stem) for file in files):
        return [(folder, partial(read_npy_table, files, context))]
    return _files(files, context)


def _by_folder(files: list[Path]) -> dict[Path, list[Path]]:
    groups = defaultdict(list)
    for file in files:
        groups[file.parent].append(file)
    return groups
