"""Digests of the user's own code, by which a run notices that an environment, a class or a loss has been edited."""

import ast
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym

from latent_actions.agents.checkpoints.files import is_factory
from latent_actions.agents.methods import METHODS
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.envs.factory import make_env
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.policies import BACKBONES
from latent_actions.registry import LOSSES, Registry, import_module
from latent_actions.storage.resuming import fingerprint

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
PLAIN = (bool, int, float, str)


def code_digests(settings: RunSettings) -> dict[str, str | None]:
    """For each part of a run. It is None where that part is ours, or an installed package's."""

    def of(registry: Registry, names: str | None) -> str | None:
        return source_digest(*(registry[name] for name in (names or "").split(",") if ":" in name))

    factory = str(settings.policy) if is_factory(settings.policy) else ""
    return {
        "environment's code": settings.env and environment_digest(settings.env, settings.env_kwargs),
        "demonstrator's code": source_digest(*_named(factory)),
        "dynamics model's code": of(DYNAMICS, settings.lapo.dynamics),
        "extra loss's code": of(LOSSES, settings.lapo.extra_loss),
        "backbone's code": of(BACKBONES, settings.lapo.network),
        "decoder's code": of(DECODERS, settings.decoder),
        "method's code": of(METHODS, settings.method),
    }


def source_digest(*parts: Any) -> str | None:
    """Of these functions and classes, and of all that they use in the user's own modules.

    Comments, layout and the rest of those modules do not count, so a script that also calls `train` can be edited.
    """
    todo = [home for part in parts for home in _home(part if hasattr(part, "__qualname__") else type(part))]
    seen: set[tuple[ModuleType, str]] = set()
    found: set[str] = set()
    trees: dict[ModuleType, list[ast.stmt]] = {}
    while todo:
        if (entry := todo.pop()) in seen:
            continue
        seen.add(entry)
        module, name = entry
        if module not in trees:
            trees[module] = ast.parse(Path(str(module.__file__)).read_bytes()).body
        value, statements = vars(module).get(name), [one for one in trees[module] if name in _bound_by(one)]
        for statement in statements:
            found.add(ast.unparse(statement))
            todo += [(module, node.id) for node in ast.walk(statement) if isinstance(node, ast.Name)]
        if isinstance(value, ModuleType) and _is_users(value):
            todo += [(value, inner) for inner in vars(value) if not inner.startswith("__")]
        elif inspect.isfunction(value) or inspect.isclass(value):
            todo += _home(value)
        elif not statements and isinstance(value, PLAIN) and not name.startswith("__"):  # A constant that is imported.
            found.add(f"{name} = {value!r}")
    return fingerprint(sorted(found)) if found else None


def environment_digest(name: str, settings: Mapping[str, Any]) -> str | None:
    """Of the user's own code in what makes the environment, and in each of its wrappers."""
    with closing(make_env(name, settings)) as env:
        layers, spec = [env], env.spec
        while isinstance(layers[-1], gym.Wrapper):
            layers.append(layers[-1].env)
    entry = spec and spec.entry_point
    makers = [*_named(name), *(_named(entry) if isinstance(entry, str) else [entry] * callable(entry))]
    if (digest := source_digest(*makers, *map(type, layers))) is None or spec is None:
        return digest
    registered = {key: value for key, value in spec.kwargs.items() if isinstance(value, PLAIN)}
    return fingerprint(digest, spec.max_episode_steps, registered)


def _named(path: str) -> list[Any]:
    """What `module:name` stands for, if it is a function or a class."""
    module, _, name = path.partition(":")
    found = vars(import_module(module)).get(name) if name else None
    return [found] * callable(found)


def _home(part: Any) -> list[tuple[ModuleType, str]]:
    module = sys.modules.get(part.__module__)
    return [(module, part.__qualname__.partition(".")[0])] if module and _is_users(module) else []


def _is_users(module: ModuleType) -> bool:
    path = Path(getattr(module, "__file__", None) or "").resolve()
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    ours = module.__name__.partition(".")[0] == "latent_actions"
    return path.suffix == ".py" and path.is_file() and not ours and not any(map(path.is_relative_to, installed))


def _bound_by(node: ast.AST) -> Iterator[str]:
    """The names that a statement at the top of a module defines or assigns."""
    if isinstance(node, DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _bound_by(child)
