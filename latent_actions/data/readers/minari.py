"""Minari datasets, through Minari's own storage classes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from latent_actions.data.capture import Capture
from latent_actions.data.episode import Episode
from latent_actions.data.extras import optional
from latent_actions.data.minari_export import ARRAYS, KEY, MASKS, METADATA, VERSION, data_folder
from latent_actions.data.parts import ARRAY_SPACES, LEFT_OUT, entry, leaves
from latent_actions.data.readers import hdf5
from latent_actions.data.readers.arrays import fitted_entries
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.names import SUCCESS, named
from latent_actions.errors import InputError
from latent_actions.spaces import ActionSpec, action_spec

BEFORE_JPEG = re.compile(r"\D*0\.([0-4]|5\.[0-2])\b")
"""Minari 0.5.3 stores every image as JPEG and earlier versions none. Only later ones say which they did."""
JPEG = "{count} frames were stored as JPEG, so they differ a little from those that the environment gave."


def read(path: Path, context: ReadContext) -> Iterator[Episode]:
    storage = _opened(data_folder(path) or path)
    ours = storage.metadata.get(KEY, {})
    if ours.get("format_version", VERSION) > VERSION:
        raise InputError(
            f"It has format version {ours['format_version']} and this release reads up to {VERSION}; upgrade it."
        )
    has_actions = not context.options.no_actions
    spec = _spec(storage.action_space, context) if has_actions and ours.get("has_action_space", True) else None
    space, keys = storage.observation_space, _keys(storage.observation_space, context)
    origin = Capture.from_json(ours["capture"]) if ours else Capture(keys=keys)
    context.observation_space = space if context.observation_space is None else context.observation_space
    chosen = [dict(leaves(space))[key] for key in keys] or [space]
    is_image_space = optional("minari.dataset.minari_storage", "minari").is_image_space
    lossy = storage.jpeg_encoding and any(map(is_image_space, chosen))
    for stored, metadata in _episodes(storage):
        observations, steps = stored["observations"], len(stored["rewards"])
        if not steps:
            continue
        parts = [entry(observations, key) for key in keys] or [_flat(space, observations)]
        for part, own in zip(parts, chosen, strict=True):
            _require_decoded(part, own)
        context.remark(JPEG, lossy * (steps + 1))
        actions = stored["actions"] if has_actions else None
        fields = {
            "actions": spec.from_env(np.reshape(stored["actions"], (steps, *spec.space.shape))) if spec else actions,
            "known": np.ones(steps, bool),
            "rewards": stored["rewards"],
            "ending": "terminated" if stored["terminations"][-1] else "truncated",
            "source": context.name(path),
        }
        infos = stored["infos"] or {}
        fields |= {role: bool(np.any(infos[name])) for role, name in named(infos, SUCCESS).items()}
        if KEY in metadata:
            fields |= {name: infos[name][1:] for name in MASKS if name in infos}
            fields |= {"hidden_states": infos.get("hidden_state")} | json.loads(metadata[KEY])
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
        with optional("h5py", "minari").File(folder / ARRAYS, "r") as file:
            hdf5.datasets(file)
    try:
        storage = module.MinariStorage.read(folder)
    except ImportError as error:
        raise InputError('It is stored with Arrow, which is missing; run `pip install "minari[arrow]"`.') from error
    jpeg = metadata.get("jpeg_encoding", not BEFORE_JPEG.match(metadata.get("minari_version", "")))
    return type(storage)(folder, storage.observation_space, storage.action_space, jpeg)


def _episodes(storage: Any) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each with its metadata. HDF5 is slow to open for each episode, and Arrow reads ahead if asked for several."""
    every = range(storage.total_episodes)
    for indices in [every] if storage.FORMAT == "hdf5" else ([index] for index in every):
        yield from zip(storage.get_episodes(indices), storage.get_episode_metadata(indices), strict=False)


def _spec(space: spaces.Space, context: ReadContext) -> ActionSpec:
    """That of the dataset's own action space. One that was given stands in for a `Box` without bounds."""
    given = context.action_space
    if isinstance(space, spaces.Box) and not space.is_bounded() and isinstance(given, spaces.Box):
        space = given if given.shape == space.shape else space
    try:
        spec = action_spec(space)
    except InputError:
        cure = "an action space with bounds, or " * (isinstance(space, spaces.Box) and not space.is_bounded())
        raise InputError(f"Its actions are {space}, which are not supported; give {cure}`no_actions`.") from None
    context.action_space = space
    return spec


def _require_decoded(batch: Any, space: spaces.Space) -> None:
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and np.shape(batch)[1:] != space.shape:
        raise InputError(
            f"Its observations of shape {space.shape} are stored in another shape. Minari 0.5.3 turns small grids of "
            "bytes into JPEG, which changes their values; record them again with another version."
        )


def _keys(space: spaces.Space, context: ReadContext) -> tuple[str, ...]:
    """The entries to join. With none, the observations are flattened as `collect` flattens them."""
    found = dict(leaves(space)) if isinstance(space, spaces.Dict) else {}
    keys = context.keys if found else context.options.keys
    if missing := [key for key in keys if key not in found]:
        cure = f"choose `keys` among {', '.join(found)}" if found else "leave out `keys`"
        raise InputError(f"The observations have no entry {missing[0]!r}; {cure}.")
    if keys:
        return keys
    arrays = tuple(key for key, part in found.items() if isinstance(part, ARRAY_SPACES))
    context.note(LEFT_OUT, len(arrays) < len(found), ", ".join(key for key in found if key not in arrays))
    boxes = [leaf for leaf in found.values() if isinstance(leaf, spaces.Box)]
    keyed = len(arrays) < len(found) or len(boxes) == len(found) or any(len(box.shape) == 3 for box in boxes)
    return arrays if keyed else ()


def _flat(space: spaces.Space, batch: Any) -> np.ndarray:
    if isinstance(space, spaces.Box):
        _require_decoded(batch, space)
        return np.asarray(batch)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        named = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        parts = [_flat(part, batch[key]) for key, part in named]
        return np.concatenate([part.reshape(len(part), -1) for part in parts], 1)
    return np.stack([np.asarray(spaces.flatten(space, observation)) for observation in batch])
