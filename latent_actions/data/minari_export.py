"""Writing a Minari dataset from which everything can be read back."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from latent_actions.data import store
from latent_actions.data.capture import Capture
from latent_actions.data.episode import Episode, is_image
from latent_actions.data.extras import optional
from latent_actions.errors import InputError
from latent_actions.spaces import ActionSpec, action_spec
from latent_actions.spaces.columns import UNKNOWN_ACTION
from latent_actions.storage.files import LOCK, PARTIAL, require_growth, write_json
from latent_actions.storage.locks import locked

METADATA, ARRAYS = "metadata.json", "main_data.hdf5"
KEY = "latent_actions"
"""Names what Minari has no place for, in the metadata of the dataset and of each episode."""
VERSION = 1
EPISODE_OVERHEAD = 2**15
"""More bytes than HDF5 takes for the groups, attributes and chunk indices of one episode."""


def data_folder(path: Path) -> Path | None:
    """Where the Minari dataset at `path` keeps its files, if it is one."""
    for folder in (path / "data", path):
        metadata = folder / METADATA
        if metadata.is_file() and ((folder / ARRAYS).exists() or b'"minari_version"' in metadata.read_bytes()):
            return folder
    return None


def write(folder: Path, episodes: Iterable[Episode], action_space: spaces.Space | None, capture: Capture) -> None:
    """Minari needs an action for every step, so an unknown one is stored as the integer below the action space."""
    with locked(folder):
        _write(folder, episodes, action_space, capture)


def _write(folder: Path, episodes: Iterable[Episode], action_space: spaces.Space | None, capture: Capture) -> None:
    minari, _ = optional("minari", "minari"), optional("h5py", "minari")
    final, partial, old = folder / "data", folder / f"data{PARTIAL}", folder / f"old{PARTIAL}"
    _settle(old, final)
    if not (data_folder(folder) == final or {*folder.iterdir()} <= {partial, old, folder / LOCK}):
        raise InputError(f"{folder} holds something that is not a Minari dataset; choose a new or empty folder.")
    episodes = iter(episodes)
    first = next(episodes)
    shape, space, most = first.observations.shape[1:], action_space or spaces.Discrete(1), 0
    spec = action_spec(space)
    box = spaces.Box(0, 255, shape, np.uint8) if is_image(shape) else spaces.Box(-np.inf, np.inf, shape, np.float32)
    _remove_dataset(partial)
    for temporary in (partial, old):
        if temporary.exists():
            raise InputError(f"{temporary} holds other files, and its name is needed while writing; move it.")
    partial.mkdir()
    try:
        storage = minari.dataset.minari_storage.MinariStorage.new(partial.absolute(), box, space, jpeg_encoding=False)
        for group in store.shards(chain([first], episodes)):
            # HDF5 crashes the process after a write has failed, so none may.
            require_growth(folder, (partial / ARRAYS).stat().st_size, sum(map(_most_bytes, group)))
            done = storage.total_episodes
            storage.update_episodes(minari.data_collector.EpisodeBuffer(**_buffer(e, spec)) for e in group)
            storage.update_episode_metadata([{KEY: _details(e)} for e in group], range(done, done + len(group)))
            most = max([most, *(int(e.actions.max()) for e in group if e.actions is not None)])
        ours = {"format_version": VERSION, "capture": asdict(capture), "has_action_space": action_space is not None}
        metadata = json.loads((partial / METADATA).read_bytes()) | {
            "action_space": minari.serialization.serialize_space(action_space or spaces.Discrete(most + 1)),
            "dataset_id": _dataset_id(minari, folder),
            "minari_version": minari.__version__,
            KEY: ours,
        }
        write_json(partial / METADATA, metadata, indent=None)
        if final.exists():
            final.rename(old)
        partial.rename(final)
    finally:
        _settle(old, final)
        _remove_dataset(partial)


def _settle(old: Path, final: Path) -> None:
    """Finish or undo an exchange of folders, even one that was killed. The user's own files end up where they were."""
    if not old.exists():
        return
    if not final.exists():
        old.rename(final)
    elif old.is_symlink():
        old.unlink()
    else:
        _remove_dataset(old)
        for theirs in old.glob("*"):
            if not (final / theirs.name).exists():
                theirs.rename(final / theirs.name)
        with suppress(OSError):
            old.rmdir()


def _remove_dataset(folder: Path) -> None:
    for name in (METADATA, METADATA + PARTIAL, ARRAYS):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _most_bytes(episode: Episode) -> int:
    """The arrays are stored in chunks, which overhang their ends."""
    columns = (episode.observations, episode.hidden_states)
    return EPISODE_OVERHEAD + 2 * (16 * len(episode) + sum(column.nbytes for column in columns if column is not None))


def _dataset_id(minari: Any, folder: Path) -> str:
    """Minari finds a dataset by its path below its own root, so that path is the id."""
    folder, root = folder.resolve(), Path(minari.storage.datasets_root_dir.get_dataset_path()).resolve()
    return folder.relative_to(root).as_posix() if root in folder.parents else folder.name


def _buffer(episode: Episode, spec: ActionSpec) -> dict[str, Any]:
    actions = np.full(len(episode), UNKNOWN_ACTION) if episode.actions is None else episode.actions
    if not np.array_equal(spec.from_env(spec.to_env(actions)), actions):
        raise InputError(f"Minari cannot mark an action in {spec.space} as unknown; save in the native format.")
    last = np.arange(len(episode)) == len(episode) - 1
    infos = {} if episode.hidden_states is None else {"hidden_state": episode.hidden_states}
    if episode.explored is not None:
        infos["explored"] = np.insert(episode.explored, 0, False)  # The first info is the reset's.
    return {
        "observations": episode.observations,
        "actions": spec.to_env(actions),
        "rewards": np.zeros(len(episode), np.float32) if episode.rewards is None else episode.rewards,
        "terminations": last & (episode.ending == "terminated"),
        "truncations": last & (episode.ending != "terminated"),
        "infos": infos,
    }


def _details(episode: Episode) -> str:
    absent = {name: None for name in ("actions", "rewards") if getattr(episode, name) is None}
    return json.dumps({name: getattr(episode, name) for name in store.DETAILS} | absent)
