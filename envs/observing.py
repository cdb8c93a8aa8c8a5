"""How `collect` takes its observations from a space."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from latent_actions.data.capture import Capture
from latent_actions.data.dictionaries import keyed
from latent_actions.data.episode import could_be_image
from latent_actions.data.levels import usual_range
from latent_actions.data.parts import ARRAY_SPACES, LEFT_OUT, Part, entry, leaves, parts_of
from latent_actions.envs.recorder import Store, as_array, flat_size
from latent_actions.errors import InputError

NO_PICTURE = "Observations of shape {shape} are read as a vector, since their values run neither to 1 nor to 255."


def capture_for(env: VectorEnv, keys: Sequence[str]) -> Capture:
    """A Dict is taken by its entries if some are chosen, or are images or not numbers. All else is flattened."""
    space = env.single_observation_space
    found = dict(leaves(space)) if isinstance(space, spaces.Dict) else {}
    arrays = [key for key, part in found.items() if isinstance(part, ARRAY_SPACES)]
    if wrong := [key for key in keys if key not in arrays]:
        cure = f"choose `keys` among {', '.join(arrays)}" if arrays else "leave out `keys`"
        raise InputError(f"The observations have no entry {wrong[0]!r} that is numbers; {cure}.")
    if arrays and (keys or arrays != list(found) or any(could_be_image(found[key].shape or ()) for key in arrays)):
        if not keys and (others := [key for key in found if key not in arrays]):
            warnings.warn(LEFT_OUT.format(examples=", ".join(others)), stacklevel=1)
        return keyed([_checked(part, env) for part in parts_of(space, keys or arrays)])
    if flat_size(space) is None:
        raise InputError(
            f"Only a fixed count of numbers can be recorded, and these observations are a {type(space).__name__}; "
            "turn them into a Box with gymnasium.wrappers.TransformObservation, in a module:factory for --env."
        )
    if not isinstance(space, spaces.Box):
        return Capture(parts=parts_of(space))
    part = _checked(Part("", space.shape), env)
    return Capture(parts=(part,) * part.flat)


def store_for(capture: Capture, space: spaces.Space) -> Store:
    def observe(observation: Any) -> np.ndarray:
        batch = {key: [entry(observation, key)] for key in capture.keys} or [observation]
        return capture.observe(batch)[0]

    by_capture = capture.keys or (capture.parts and isinstance(space, spaces.Box))
    return observe if by_capture else partial(as_array, space)


def _checked(part: Part, env: VectorEnv) -> Part:
    """A large matrix has the shape of an image. Where its bounds leave room for doubt, a first observation tells."""
    space = entry(env.single_observation_space, part.key)
    if not part.is_picture or (isinstance(space, spaces.Box) and space.low.min() >= 0 and space.high.max() <= 255):
        return part
    try:
        usual_range([np.asarray(entry(env.reset(seed=0)[0], part.key))], whole_recording=True)
    except InputError:
        warnings.warn(NO_PICTURE.format(shape=part.shape), stacklevel=1)
        return replace(part, flat=True)
    return part
