"""Letting a script read a plainly drawn twin of the game, while all else sees the real frames."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from latent_actions.envs.demonstrators import Demonstrator, Infos
from latent_actions.errors import InputError


def procgen_demonstrator(game: str, settings: Mapping[str, Any]) -> Demonstrator | None:
    """The game's script, if it can read the twin: other difficulties, themes or assets change it."""
    from latent_actions.envs.procgen.demonstrators import SCRIPTS  # They load SciPy, which nothing else here needs.

    redrawn = settings.get("restrict_themes") or settings.get("use_generated_assets")
    if redrawn or settings.get("difficulty", "easy") != "easy":
        return None
    script = SCRIPTS[game]

    def preferences(observations: Sequence[Any], infos: Infos) -> np.ndarray:
        if "twin" not in infos[0]:
            raise InputError(f"The script for {game} reads a twin of that game; use it with `collect` or `evaluate`.")
        return script.preferences(*(np.stack([info[key] for info in infos]) for key in ("twin", "previous_twin")))

    return Demonstrator(preferences, twin=script.twin)


@contextmanager
def twinned(env: Any, policy: Any) -> Iterator[None]:
    """From its next reset until the context ends, `env` puts in its infos the twin that `policy` reads, if any.

    `env` is an `Env`, a `VectorEnv` or a `VecEnv`, wrapped or not.
    """

    def ask_for(twin: Mapping[str, Any] | None) -> None:
        if hasattr(env.unwrapped, "set_attr"):
            env.unwrapped.set_attr("twin", twin)
        else:
            env.unwrapped.twin = twin

    if not isinstance(policy, Demonstrator) or policy.twin is None:
        yield
        return
    ask_for(policy.twin)
    try:
        yield
    finally:
        ask_for(None)
