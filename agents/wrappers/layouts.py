"""Whether an observation space holds the recordings' frames, and how it lays them out."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from gymnasium import spaces
from torch import Tensor

from latent_actions.data import Preprocessing
from latent_actions.data.episode import could_be_image, is_image
from latent_actions.data.parts import ARRAY_SPACES, Part, entry
from latent_actions.envs.demonstrators import described
from latent_actions.envs.recorder import flat_size
from latent_actions.errors import InputError

Unstack = Callable[[Tensor], Tensor]


def unstacker(space: spaces.Space, shape: tuple[int, ...], history: int) -> Unstack | None:
    """A function from a batch in `space` to (B, history, *shape), or None if the space holds something else."""
    if not isinstance(space, spaces.Box):
        fits = history == 1 and shape == (flat_size(space),)
        return (lambda batch: batch.reshape(len(batch), 1, -1)) if fits else None
    # VecFrameStack joins frames along the last axis, or the first for images that are channels first.
    for plain in (shape, shape[:-1]) if shape[-1] == 1 and len(shape) > 1 else (shape,):
        if (space.shape or (1,)) == (*plain[:-1], history * plain[-1]):
            return lambda batch: batch.reshape(len(batch), -1, history, plain[-1]).transpose(1, 2)
    if len(shape) == 3 and space.shape == (history * shape[2], *shape[:2]):
        return lambda batch: batch.unflatten(1, (history, -1)).permute(0, 1, 3, 4, 2)
    # FrameStackObservation gives the frames an axis of their own.
    if is_image(shape) and len(space.shape) == 4 and space.shape[0] >= history:
        if space.shape[1:] == shape:
            return lambda batch: batch[:, -history:]
        if space.shape[1:] == (shape[2], *shape[:2]):
            return lambda batch: batch[:, -history:].permute(0, 1, 3, 4, 2)
    return None


def takes_source(space: spaces.Space, preprocessing: Preprocessing, history: int) -> bool:
    """Whether `space` is what the recordings were taken from, and the policy can choose keys, crop and resize."""
    capture = preprocessing.capture
    if isinstance(space, spaces.Dict):
        # The agents of a model without `entries` were saved behind a wrapper for anything but these.
        any_kinds, chosen_kinds = (
            (ARRAY_SPACES,) * 2 if capture.entries else ((spaces.Box, spaces.Discrete), spaces.Box)
        )
        plain = all(is_leaf(part) and isinstance(part, any_kinds) for part in space.values())
        chosen = [isinstance(space.spaces.get(key), chosen_kinds) for key in capture.keys]
        if not (plain and history == 1 and chosen and all(chosen)):
            return False
        return gives_recorded(space, preprocessing)
    if is_flattened(space, preprocessing):
        return history == 1
    if capture.source_shape in (None, preprocessing.observation_shape) and not needs_levels(space, preprocessing):
        return False
    return unstacker(space, capture.source_shape or preprocessing.observation_shape, history) is not None


def gives_recorded(space: spaces.Dict, preprocessing: Preprocessing) -> bool:
    """Whether the chosen entries, which `space` has, make an observation like the recordings'."""
    capture, found = preprocessing.capture, {key: entry(space, key) for key in preprocessing.capture.keys}
    for key, part in capture.entries.items():
        if not part.is_picture and (math.prod(found[key].shape) != part.size or not _same_categories(part, found[key])):
            return False
    blank = {key: np.zeros((1, *part.shape)) for key, part in found.items()}
    return capture.observe(blank).shape[1:] == preprocessing.observation_shape


def _same_categories(part: Part, space: spaces.Space) -> bool:
    return part.kind != "categories" or replace(part, shape=space.shape or ()) == Part.of(part.key, space, flat=False)


def is_leaf(space: spaces.Space) -> bool:
    """Whether Stable-Baselines3 takes it, alone or in a Dict."""
    return isinstance(space, ARRAY_SPACES) and not (isinstance(space, spaces.MultiDiscrete) and len(space.shape) != 1)


def is_flattened(space: spaces.Space, preprocessing: Preprocessing) -> bool:
    """Whether `space` is a matrix as large as an image, which the recordings hold as a vector."""
    shapes = [part.shape for part in preprocessing.capture.parts if part.flat]
    return isinstance(space, spaces.Box) and shapes == [space.shape] and could_be_image(space.shape)


def needs_levels(space: spaces.Space, preprocessing: Preprocessing) -> bool:
    """Whether the images in `space` have yet to be scaled by the recordings' `value_range`."""
    return preprocessing.capture.value_range is not None and space.dtype != np.uint8


def mismatch(space: spaces.Space, preprocessing: Preprocessing) -> InputError:
    if preprocessing.history > 1 and unstacker(space, preprocessing.observation_shape, 1):
        return InputError(f"The policy sees {preprocessing.history} frames at a time; use wrap_env(model, env).")
    recorded = preprocessing.capture.source_shape or preprocessing.observation_shape
    cure = "use an environment that matches the recordings, with the same settings and wrappers"
    parts = space.spaces if isinstance(space, spaces.Dict) and not preprocessing.capture.keys else {}
    if key := next((key for key, part in parts.items() if part.shape == recorded), None):
        cure += f", or if they hold its entry {key!r}, name their array `obs/{key}`"
    elif not (isinstance(space, spaces.Box) or preprocessing.capture.parts):
        cure += ", and in Python read them with its `observation_space`"
    return InputError(
        f"The environment's observations are {described(space)} and the recordings' are {recorded}; {cure}."
    )


def stored_space(preprocessing: Preprocessing) -> spaces.Box:
    """That of one observation as the recordings hold it."""
    shape = preprocessing.observation_shape
    return spaces.Box(0, 255, shape, np.uint8) if is_image(shape) else spaces.Box(-np.inf, np.inf, shape, np.float32)


def native_space(preprocessing: Preprocessing) -> spaces.Box:
    """The observation space of an agent that has been given no environment."""
    *leading, last = preprocessing.observation_shape
    if not is_image(preprocessing.observation_shape):
        return spaces.Box(-np.inf, np.inf, (*leading, preprocessing.history * last), np.float32)
    return spaces.Box(0, 255, (preprocessing.history * last, *leading), np.uint8)
