"""Taking a vector environment's results apart, copy by copy, in each form that libraries give them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from latent_actions.errors import InputError

VectorInfos = Mapping[str, Any] | Sequence[Mapping[str, Any]]
"""Gymnasium's dictionary of arrays, or the list that `DictInfoToList` makes of it."""


class Unbatch:
    """Splits what `env` returns into each copy's observation and info."""

    def __init__(self, env: VectorEnv) -> None:
        # EnvPool's `observation_space` is that of one copy.
        self.space, self.copies = batch_space(env.single_observation_space, env.num_envs), env.num_envs

    def __call__(self, batch: Any, infos: VectorInfos) -> tuple[list[Any], list[dict[str, Any]]]:
        observations = list(iterate(self.space, batch))
        if len(observations) != self.copies:
            raise InputError(
                f"The environment has {self.copies} copies and steps {len(observations)} at a time; make it "
                "synchronous, by leaving out its batch_size."
            )
        return observations, [info_of(infos, copy, self.copies) for copy in range(self.copies)]


def info_of(infos: VectorInfos, copy: int, copies: int) -> dict[str, Any]:
    """One copy's part of the infos.

    In Gymnasium's, the mask `_key` says which copies have `key`. ALE's and EnvPool's have no masks.
    """
    if not isinstance(infos, Mapping):
        return dict(infos[copy])
    own = {}
    for key, values in infos.items():
        is_mask = key.startswith("_") and key[1:] in infos
        if is_mask or (f"_{key}" in infos and not infos[f"_{key}"][copy]):
            continue
        if isinstance(values, Mapping):
            own[key] = info_of(values, copy, copies)
        elif _has_rows(values, copies):
            own[key] = values[copy]
    return own


def _has_rows(values: Any, count: int) -> bool:
    return len(values) == count if isinstance(values, list | tuple) else np.shape(values)[:1] == (count,)
