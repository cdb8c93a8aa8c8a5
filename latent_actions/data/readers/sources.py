"""Which reader takes which files."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from latent_actions.data import store
from latent_actions.data.episode import Episode, blocks
from latent_actions.data.minari_export import METADATA, data_folder
from latent_actions.data.readers import hdf5, images, minari, npy, npz, video
from latent_actions.data.readers.arrays import OBSERVATIONS, is_known
from latent_actions.data.readers.folders import listing
from latent_actions.data.readers.intake import Intake, naming
from latent_actions.errors import InputError

READERS = {suffix: reader for reader in (video, npz, npy, hdf5) for suffix in reader.SUFFIXES}
FORMATS = f"a dataset, a Minari dataset, a folder of images, or files of type {', '.join(READERS)}"
STRAYS = "{count} images beside the recordings were left out ({examples})."
Source = tuple[Path, Callable[[], Iterator[Episode]]]
"""The file or folder to name in a message, and what reads it."""


def sources(path: Path, intake: Intake) -> list[Source]:
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path.")
    if not path.is_dir():
        if path.suffix.lower() not in READERS or not path.is_file():
            raise InputError(f"{path} is not in a format that can be read; give {FORMATS}.")
        return _files([path], intake)
    if store.is_dataset(path):
        return [(path, partial(_stored, path, intake))]
    if data_folder(path):
        return [(path, partial(minari.read, path, intake))]
    return _folder(path, intake)


def _stored(path: Path, intake: Intake) -> Iterator[Episode]:
    episodes, intake.action_space, origin = store.read(path)
    if intake.options.keys not in ((), origin.keys):
        raise InputError("A dataset holds one array of observations; give `keys` when converting the original.")
    for episode in episodes:
        if intake.settle(episode.observations.shape[1:], origin).size:
            episode = replace(episode, observations=intake.take(blocks(episode.observations), origin))
        yield episode


def _files(files: list[Path], intake: Intake) -> list[Source]:
    for file in files:
        with naming(file):
            if not file.is_file() or not file.stat().st_size:
                raise InputError(f"{file} is empty; restore it or remove it.")
    intake.grey = all(READERS[file.suffix.lower()] is video and _is_grey(file) for file in files)
    return [(file, partial(READERS[file.suffix.lower()].read, file, intake)) for file in files]


def _is_grey(file: Path) -> bool:
    with naming(file):
        return video.is_grey(file)


def _folder(root: Path, intake: Intake) -> list[Source]:
    found = listing(root, intake.options.pattern)
    for file in found:
        if file.match("shard-*-observations.npy") or (file.name == METADATA and data_folder(file.parent)):
            raise InputError(f"{root} has a whole dataset inside it; give that one's path, {file.parent}.")
    files = [file for file in found if file.suffix.lower() in READERS]
    recorded = {file.with_suffix("") for file in files}
    pictures = [file for file in found if file.suffix.lower() in images.SUFFIXES]
    beside = _by_folder([file for file in pictures if file.with_suffix("") not in recorded])
    series = [frames for group in beside.values() if len(frames := images.sequence(group, intake)) > 1]
    # A few pictures among recordings are plots and thumbnails.
    if files and sum(map(len, series)) < max(8, len(files) + 1):
        series = []
    kinds = {READERS[file.suffix.lower()]: file for file in reversed(files)}
    if series:
        kinds[images] = series[0][0]
    if len(kinds) > 1:
        examples = " and ".join(intake.name(file) for file in kinds.values())
        raise InputError(f"{root} holds recordings of several kinds, such as {examples}; choose one with `pattern`.")
    if not kinds:
        matching = f" that match {intake.options.pattern!r}" if intake.options.pattern else ""
        raise InputError(f"{root} holds no recordings{matching}; give {FORMATS}.")
    if series:
        for lone in (group[0] for group in beside.values() if len(group) == 1):
            intake.note(STRAYS, 1, intake.name(lone))
        intake.grey = all(images.is_grey(file) for frames in series for file in frames)
        return [(frames[0].parent, partial(images.read, frames, intake)) for frames in series]
    intake.note(STRAYS, len(pictures), intake.name(pictures[0]) if pictures else "")
    if npy not in kinds:
        return _files(files, intake)
    return [source for folder, group in _by_folder(files).items() for source in _arrays(folder, group, intake)]


def _arrays(folder: Path, files: list[Path], intake: Intake) -> list[Source]:
    """A folder's `.npy` files are the columns of one table if they are named so, and otherwise one run each."""
    if any(file.stem.split(".")[0] in (*OBSERVATIONS, *intake.keys) for file in files):
        return [(folder, partial(npy.read_table, [file for file in files if is_known(file.stem, intake)], intake))]
    if columns := [file for file in files if any(word in file.stem.lower() for word in ("action", "reward", "done"))]:
        raise InputError(
            f"{columns[0]} does not seem to hold observations; name the folder's arrays obs.npy, actions.npy and "
            "so on, or choose the observations with `pattern`."
        )
    return _files(files, intake)


def _by_folder(files: list[Path]) -> dict[Path, list[Path]]:
    groups = defaultdict(list)
    for file in files:
        groups[file.parent].append(file)
    return groups
