"""The modules whose code a stored file may name. That one is already imported is no consent: `os` always is."""

import os
from pkgutil import resolve_name
from typing import Any

from latent_actions.errors import InputError
from latent_actions.registry import import_module

VARIABLE = "LATENT_ACTIONS_TRUSTED"
"""The modules are listed in this environment variable, so that a sweep's jobs inherit them."""


class UntrustedError(InputError):
    """A stored file names code that the user has not allowed."""

    @classmethod
    def of(cls, cause: str, module: str, otherwise: str = "") -> "UntrustedError":
        flag = f'add --import {module} (in Python, call latent_actions.trust("{module}"))'
        return cls(f"{cause}; if you trust the file, {flag}{otherwise and f', or {otherwise}'}.")


def trust(*modules: str) -> None:
    """Import these modules, and let stored files name the code in them and their submodules, as `--import` does.

    Without this, a run or a checkpoint that names an environment's factory, a wrapper or a network of your own is
    refused. It lasts until the program ends.
    """
    for module in modules:
        import_module(module)
        os.environ[VARIABLE] = ",".join(dict.fromkeys([*_trusted(), module]))


def is_trusted(module: str) -> bool:
    return any(f"{module}.".startswith(f"{allowed}.") for allowed in _trusted())


def require_trusted(module: str, cause: str, otherwise: str = "") -> None:
    """`cause` says which file names what, and `otherwise` is another cure."""
    if not is_trusted(module):
        raise UntrustedError.of(cause, module, otherwise)


def trusted_object(module: str, name: str, cause: str, otherwise: str = "") -> Any:
    """What a trusted module calls `name`, or None. What it merely imported, such as `os.mkdir`, is not its own."""
    require_trusted(module, cause, otherwise)
    import_module(module)
    try:
        found = resolve_name(f"{module}:{name}")
    except (AttributeError, ValueError):
        return None
    defined = getattr(found, "func", found)  # A `partial` counts as the function in it.
    require_trusted(getattr(defined, "__module__", None) or type(defined).__module__, cause, otherwise)
    return found


def _trusted() -> list[str]:
    return [module for module in os.environ.get(VARIABLE, "").split(",") if module]
