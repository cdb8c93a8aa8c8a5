"""Writing a Minari dataset from which everything can be read back."""

import json
from collections.abc import Iterable, Iterator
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
from latent_actions.spaces import ActionSpec, action_spec, least_space
from latent_actions.spaces.columns import unknown_like
from latent_actions.storage.files import LOCK, PARTIAL, require_growth, write_json
from latent_actions.storage.locks import locked

METADATA, ARRAYS = "metadata.json", "main_data.hdf5"
KEY = "latent_actions"
"""Names what Minari has no place for, in the metadata of the dataset and of each episode."""
VERSION = 1
MASKS = ("explored", "known")
"""The columns of an episode that are kept among its infos."""
EPISODE_OVERHEAD = 2**15
"""More bytes than HDF5 takes for the groups, attributes and chunk indices of one episode."""
ARRAY_OVERHEAD = 2**11
"""Likewise, for one array that is not in chunks."""


def data_folder(path: Path) -> Path | None:
    """Where the Minari dataset at `path` keeps its files, if it is one."""
    for folder in (path / "data", path):
        metadata = folder / METADATA
        if metadata.is_file() and ((folder / ARRAYS).exists() or b'"minari_version"' in metadata.read_bytes()):
            return folder
    return None


def write(folder: Path, episodes: Iterable[Episode], action_space: spaces.Space | None, capture: Capture) -> None:
    """Minari needs an action for every step, so an unknown one is stored as NaN, or the integer below the space."""
    with locked(folder):
        _write(folder, episodes, action_space, capture)


def _write(folder: Path, episodes: Iterable[Episode], action_space: spaces.Space | None, capture: Capture) -> None:
    minari, h5py = optional("minari", "minari"), optional("h5py", "minari")
    final, partial, old = folder / "data", folder / f"data{PARTIAL}", folder / f"old{PARTIAL}"
    _settle(old, final)
    if not (data_folder(folder) == final or {*folder.iterdir()} <= {partial, old, folder / LOCK}):
        raise InputError(f"{folder} holds something that is not a Minari dataset; choose a new or empty folder.")
    episodes = iter(episodes)
    first = next(episodes)
    shape, actions = first.observations.shape[1:], _Actions(action_space)
    box = spaces.Box(0, 255, shape, np.uint8) if is_image(shape) else spaces.Box(-np.inf, np.inf, shape, np.float32)
    _remove_dataset(partial)
    for temporary in (partial, old):
        if temporary.exists():
            raise InputError(f"{temporary} holds other files, and its name is needed while writing; move it.")
    partial.mkdir()
    try:
        new = minari.dataset.minari_storage.MinariStorage.new
        storage = new(partial.absolute(), box, actions.space, jpeg_encoding=False)
        for group in store.shards(chain([first], episodes)):
            # HDF5 crashes the process after a write has failed, so none may.
            require_growth(folder, (partial / ARRAYS).stat().st_size, sum(map(_most_bytes, group)))
            done = storage.total_episodes
            storage.update_episodes(minari.data_collector.EpisodeBuffer(**_buffer(e, actions.of(e))) for e in group)
            storage.update_episode_metadata([{KEY: _details(e)} for e in group], range(done, done + len(group)))
        require_growth(folder, (partial / ARRAYS).stat().st_size, actions.absent_bytes())
        with h5py.File(partial / ARRAYS, "a") as file:
            for index, unknown in actions.absent():
                file[f"episode_{index}/actions"] = unknown
        ours = {"format_version": VERSION, "capture": asdict(capture), "has_action_space": action_space is not None}
        metadata = json.loads((partial / METADATA).read_bytes()) | {
            "action_space": minari.serialization.serialize_space(actions.space),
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


class _Actions:
    """Each episode's actions as the environment takes them. Without a space, only the last episode settles it."""

    def __init__(self, space: spaces.Space | None) -> None:
        self._spec: ActionSpec | None = None if space is None else action_spec(space)
        self._extremes: np.ndarray | None = None
        self._absent: dict[int, int] = {}
        """The lengths of the episodes that have none, by index."""
        self._count = 0

    @property
    def space(self) -> spaces.Space:
        if self._spec:
            return self._spec.space
        return spaces.Discrete(1) if self._extremes is None else least_space(self._extremes)

    def of(self, episode: Episode) -> np.ndarray | None:
        """None if the episode, which is the next one, has to wait for `absent`."""
        self._count += 1
        if episode.actions is None:
            self._absent[self._count - 1] = len(episode)
            return None
        if self._spec:
            return self._spec.to_env(episode.actions)
        known = episode.actions[episode.labelled]
        known = known if len(known) else np.zeros_like(episode.actions[:1])
        if self._extremes is not None:
            if (known.dtype, known.shape[1:]) != (self._extremes.dtype, self._extremes.shape[1:]):
                raise InputError("The episodes have different kinds of actions; give one kind.")
            known = np.concatenate([known, self._extremes])
        self._extremes = np.stack([known.min(0), known.max(0)])
        return episode.actions

    def absent(self) -> Iterator[tuple[int, np.ndarray]]:
        spec = action_spec(self.space)
        like = spec.random(np.random.default_rng(0), 0)
        return ((index, spec.to_env(unknown_like(like, length))) for index, length in self._absent.items())

    def absent_bytes(self) -> int:
        return sum(ARRAY_OVERHEAD + unknown.nbytes for _, unknown in self.absent())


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
    columns = (episode.observations, episode.hidden_states, episode.actions, episode.actions)  # These may be doubles.
    return EPISODE_OVERHEAD + 2 * (16 * len(episode) + sum(column.nbytes for column in columns if column is not None))


def _dataset_id(minari: Any, folder: Path) -> str:
    """Minari finds a dataset by its path below its own root, so that path is the id."""
    folder, root = folder.resolve(), Path(minari.storage.datasets_root_dir.get_dataset_path()).resolve()
    return folder.relative_to(root).as_posix() if root in folder.parents else folder.name


def _buffer(episode: Episode, actions: np.ndarray | None) -> dict[str, Any]:
    last = np.arange(len(episode)) == len(episode) - 1
    infos = {} if episode.hidden_states is None else {"hidden_state": episode.hidden_states}
    for name in MASKS:
        if (mask := getattr(episode, name)) is not None:
            infos[name] = np.insert(mask, 0, False)  # The first info is the reset's.
    return {
        "observations": episode.observations,
        "actions": actions,
        "rewards": np.zeros(len(episode), np.float32) if episode.rewards is None else episode.rewards,
        "terminations": last & (episode.ending == "terminated"),
        "truncations": last & (episode.ending != "terminated"),
        "infos": infos,
    }


def _details(episode: Episode) -> str:
    absent = {name: None for name in ("actions", "rewards") if getattr(episode, name) is None}
    return json.dumps({name: getattr(episode, name) for name in store.DETAILS} | absent)
