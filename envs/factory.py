"""Making an environment from what a user types, or from what a file names and the user allows."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from latent_actions.envs.procgen.games import game_of
from latent_actions.errors import InputError
from latent_actions.registry import import_module
from latent_actions.runtime.trust import UntrustedError, is_trusted, trusted_object
from latent_actions.spaces import action_spec

PLAIN_ENVIRONMENTS = (
    "latent_actions.envs.",
    *(f"gymnasium.envs.{family}." for family in ("classic_control", "box2d", "toy_text")),
)
"""The entry points none of whose settings names a module or a file."""


def make_env(name: str, settings: Mapping[str, Any] | None = None) -> gym.Env:
    """Make an environment from an id, `module:id` or `module:factory`.

    `settings` go to its constructor, except `max_episode_steps`, which adds a time limit.
    """
    arguments = dict(settings or {})
    limit = arguments.pop("max_episode_steps", None)
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        raise InputError(f"max_episode_steps is {limit!r}; give a whole number of at least 1.")
    factory = _factory(name)
    try:
        env = gym.make(name, max_episode_steps=limit, **arguments) if factory is None else factory(**arguments)
    except gym.error.DependencyNotInstalled as error:
        raise InputError(f"{name} needs a package that is missing: {error}") from error
    except gym.error.Error as error:
        raise _unknown(name, str(error).rstrip(".?")) from error
    except TypeError as error:
        if not arguments:
            raise
        cause = error.__cause__ or error  # `gymnasium.make` raises it again, with all the settings appended.
        cure = "correct them"
        if factory and "render_mode" in arguments:  # We add this one, for frames.
            cure += ", and to be filmed let it take **settings and pass them on to the environment"
        raise InputError(f"{name} does not accept the settings {arguments} ({cause}); {cure}.") from error
    if not isinstance(env, gym.Env):
        raise InputError(f"{name} returned a {type(env).__name__}; make it return one gymnasium.Env.")
    action_spec(env.action_space)  # Refuses a space that nothing here can act in.
    return gym.wrappers.TimeLimit(env, limit) if factory and limit else env


def make_vector_env(name: str, settings: Mapping[str, Any] | None, copies: int) -> gym.vector.VectorEnv:
    """Copies of `make_env(name, settings)`, natively batched for our own environments."""
    if name.startswith("LatentActions/") or game_of(name):
        make_env(name, settings).close()  # For its error messages.
        return gym.make_vec(name, copies, **(settings or {}))
    return gym.vector.SyncVectorEnv([lambda: make_env(name, settings)] * copies)


def require_allowed(name: Any, settings: Any, holder: object, otherwise: str = "") -> None:
    """Call this before making an environment that the file `holder` names, and the user does not.

    A registered id needs no consent, unless it is given text, which its entry point might import or open.
    `otherwise` is a cure besides `--import`.
    """
    if not isinstance(name, str) or name.count(":") > 1 or not isinstance(settings or {}, Mapping):
        raise InputError(f"{holder} names the environment {name!r} with the settings {settings!r}; correct that file.")
    module, _, id_ = name.rpartition(":")
    if module and trusted_object(
        module, id_, f"{holder} names the environment {name}, which would run code", otherwise
    ):
        return
    texts = [key for key, value in (settings or {}).items() if key != "render_mode" and _has_text(value)]
    for spec in gym.registry.values():
        if texts and id_ in (spec.id, spec.id.rpartition("-v")[0]):
            entry = (
                spec.entry_point.partition(":")[0] if isinstance(spec.entry_point, str) else spec.entry_point.__module__
            )
            if not (entry.startswith(PLAIN_ENVIRONMENTS) or is_trusted(entry)):
                cause = f"{holder} gives {name} the setting {texts[0]}, whose text could name code or a file"
                raise UntrustedError.of(cause, entry.partition(".")[0], otherwise)


def _has_text(value: Any) -> bool:
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return any(map(_has_text, value))
    return not isinstance(value, int | float | None)


def _unknown(name: str, hint: str) -> InputError:
    module, separator, attribute = name.partition(":")
    if separator:
        cure = f"{module} has no function {attribute} and registers no such id, so check the spelling"
    else:
        cure = f"if another package registers it, put that package's import name first, as in package:{name}"
    return InputError(f"Unknown environment {name!r} ({hint}); {cure}.")


def _factory(name: str) -> Callable[..., Any] | None:
    module, separator, attribute = name.partition(":")
    return getattr(import_module(module), attribute, None) if separator else None
