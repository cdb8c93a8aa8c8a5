"""Finding, before any job starts, the mistakes that only an environment or a disk can show."""

import warnings
from collections.abc import Sequence

from latent_actions.agents.methods import METHODS
from latent_actions.agents.runs.recording import record, recording_fingerprint
from latent_actions.agents.sweeps.grid import Cell, error_context
from latent_actions.envs.factory import make_env
from latent_actions.errors import InputError
from latent_actions.storage.resuming import fingerprint


def check(cells: Sequence[Cell], grid: str) -> None:
    tried: set[str] = set()
    for cell in cells:
        settings = cell.settings
        with error_context(f"{grid}, {cell}"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The jobs give the same ones, in their logs.
            for name, path in cell.inputs.items():
                # Stable-Baselines3 lets a checkpoint be named without its extension.
                if not (path.exists() or (name == "policy" and path.with_name(path.name + ".zip").exists())):
                    raise InputError(
                        f"{name.strip()} is {path}, which does not exist; give a path from the grid's folder."
                    )
            if settings.env is None:
                continue
            # Loading a checkpoint as the demonstrator is slow, and left to the jobs.
            scripted = not (settings.data or settings.policy or "data" not in METHODS[settings.method].stages)
            key = fingerprint(settings.env, settings.env_kwargs)
            if (key := recording_fingerprint(settings.env, 1, settings, 0) if scripted else key) in tried:
                continue
            tried.add(key)
            make_env(settings.env, settings.env_kwargs).close()
            if scripted:
                record(settings.env, len(settings.environments) or 1, settings, seed=0, progress=False)
