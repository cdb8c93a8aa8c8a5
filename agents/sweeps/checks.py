"""Finding, before any job starts, the mistakes that only an environment or a disk can show."""

import warnings
from collections.abc import Sequence

from latent_actions.agents.sweeps.grid import Cell, error_context
from latent_actions.errors import InputError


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
            if settings.env is not None:
                cell.command.try_environment(settings, tried)
