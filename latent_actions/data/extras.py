"""Importing the packages that only some formats need."""

from importlib import import_module
from typing import Any

from latent_actions.errors import InputError


def optional(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'This format needs {module.split(".")[0]}, which cannot be imported; run `pip install ".[{extra}]"` '
            "in a clone of latent-actions."
        ) from error
