"""The Procgen chunks released with LAPO, `<game>/{train,test}/<n>.npz`.

The layout follows what LAPO's own loader reads. Whether `done` marks an episode's first or last frame is not
documented, so the transitions on both sides of it are dropped. Chunks are never joined.
"""

from collections.abc import Container, Iterator, Mapping

import numpy as np
from gymnasium import spaces

from latent_actions.data.episode import Episode
from latent_actions.data.readers.arrays import episodes_from_arrays
from latent_actions.data.readers.intake import Intake

KEYS = {"obs": "observations", "ta": "actions", "done": "dones", "rewards": "rewards"}
PROCGEN_ACTIONS = 15


def is_chunk(names: Container[str]) -> bool:
    return all(name in names for name in ("obs", "ta", "done"))


def episodes(arrays: Mapping[str, np.ndarray], source: str, intake: Intake) -> Iterator[Episode]:
    intake.action_space = spaces.Discrete(PROCGEN_ACTIONS)
    table = {name: arrays[key] for key, name in KEYS.items() if key in arrays}
    return episodes_from_arrays(table, source, intake, dones="unknown")
