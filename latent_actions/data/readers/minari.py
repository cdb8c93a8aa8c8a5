"""Minari datasets, through Minari's own storage classes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from latent_actions.data.capture import Capture, entry
from latent_actions.data.episode import Episode
from latent_actions.data.extras import optional
from latent_actions.data.minari_export import KEY, METADATA, VERSION, data_folder
from latent_actions.data.readers import hdf5
from latent_actions.data.readers.arrays import fitted_entries
from latent_actions.data.readers.context import ReadContext
from latent_actions.errors import InputError
from latent_actions.spaces import action_spec


def read(path: Path, context: ReadContext) -> Iterator[Episode]:
    storage = _opened(data_folder(path) or path)
    ours = storage.metadata.get(KEY, {})
    if ours.get("format_version", VERSION) > VERSION:
        raise InputError(
            f"It has format version {ours['format_version']} and this release reads up to {VERSION}; upgrade it."
        )
    space = None if context.options.no_actions else storage.action_space
    try:
        spec = None if space is None else action_spec(space)
    except InputError:
        raise InputError(f"Its actions are {space}, which are not supported; give `no_actions`.") from None
    context.action_space = space if ours.get("has_action_space", True) else None
    keys = _keys(storage.observation_space, context)
    origin = Capture.from_json(ours["capture"]) if ours else Capture(keys=keys)
    for index in range(storage.total_episodes):
        (stored,), (metadata,) = storage.get_episodes([index]), storage.get_episode_metadata([index])
        observations = stored["observations"]
        parts = [entry(observations, key) for key in keys] or [_flat(storage.observation_space, observations)]
        if not len(stored["rewards"]):
            continue
        fields = {
            "actions": spec and spec.from_env(stored["actions"]),
            "known": np.ones(len(stored["rewards"]), bool),
            "rewards": stored["rewards"],
            "ending": "terminated" if stored["terminations"][-1] else "truncated",
            "source": context.name(path),
        }
        if KEY in metadata:
            infos = stored["infos"] or {}
            fields |= {
                "hidden_states": infos.get("hidden_state"),
                "explored": infos["explored"][1:] if "explored" in infos else None,
            }
            fields |= json.loads(metadata[KEY])
        yield Episode(fitted_entries(parts, origin, context), **fields)


def _opened(folder: Path) -> Any:
    metadata = json.loads((folder / METADATA).read_bytes())
    if not {"observation_space", "action_space"} <= metadata.keys():
        raise InputError(
            "It does not store its spaces, and Minari would run the code that it names to find them; "
            "load it with Minari yourself and pass the episodes to Trajectories.from_episodes."
        )
    module = optional("minari.dataset.minari_storage", "minari")
    if metadata["data_format"] == "hdf5":
        with optional("h5py", "minari").File(folder / "main_data.hdf5", "r") as file:
            hdf5.datasets(file)
    try:
        return module.MinariStorage.read(folder)
    except ImportError as error:
        raise InputError('It is stored with Arrow, which is missing; run `pip install "minari[arrow]"`.') from error


def _keys(space: spaces.Space, context: ReadContext) -> tuple[str, ...]:
    """The entries to join. With none, the observations are flattened as `collect` flattens them."""
    leaves = dict(_leaves(space, "")) if isinstance(space, spaces.Dict) else {}
    keys = context.keys if leaves else context.options.keys
    if missing := [key for key in keys if key not in leaves]:
        cure = f"choose `keys` among {', '.join(leaves)}" if leaves else "leave out `keys`"
        raise InputError(f"The observations have no entry {missing[0]!r}; {cure}.")
    if keys:
        return keys
    if leaves and not space.is_np_flattenable:
        raise InputError(f"The observations are not all numbers; choose `keys` among {', '.join(leaves)}.")
    boxes = [leaf for leaf in leaves.values() if isinstance(leaf, spaces.Box)]
    return tuple(leaves) if len(boxes) == len(leaves) or any(len(box.shape) == 3 for box in boxes) else ()


def _leaves(space: spaces.Dict, prefix: str) -> Iterator[tuple[str, spaces.Space]]:
    for key, part in space.items():
        yield from _leaves(part, f"{prefix}{key}/") if isinstance(part, spaces.Dict) else [(prefix + key, part)]


def _flat(space: spaces.Space, batch: Any) -> np.ndarray:
    if isinstance(space, spaces.Box):
        return np.asarray(batch)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        named = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        parts = [_flat(part, batch[key]) for key, part in named]
        return np.concatenate([part.reshape(len(part), -1) for part in parts], 1)
    return np.stack([np.asarray(spaces.flatten(space, observation)) for observation in batch])
