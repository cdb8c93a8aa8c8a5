"""The settings that a grid can name, found by reflection so that a new one needs no work here."""

import difflib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from latent_actions.agents.runs.settings import RunSettings
from latent_actions.errors import InputError

_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", Path: "a path", dict: "a table"}
_NOT_SETTINGS = ("out", "device", "force", "jobs", "cpus", "slurm")


@dataclass(frozen=True)
class Setting:
    kind: Any
    default: Any


@cache
def schema() -> dict[str, Setting]:
    """By full name, such as `seed` and `lapo.n_codes`."""
    return dict(_leaves(RunSettings, ""))


def full_name(typed: str) -> str:
    """A setting may also be named as its flag is: without its group, and with hyphens."""
    head, _, rest = typed.partition(".")
    if rest and is_table(head.replace("-", "_")):
        return f"{head.replace('-', '_')}.{rest}"
    names = {short_name(name): name for name in schema()} | {name: name for name in schema()}
    if (name := typed.replace("-", "_")) in names:
        return names[name]
    if name in _NOT_SETTINGS:
        raise InputError(f"{typed} does not belong in a grid; give --{name} to the command.")
    if name == "mixed_precision":
        raise InputError(f"A sweep trains in full precision; leave {typed} out.")
    close = difflib.get_close_matches(name.lower().rpartition(".")[2], [*names, "axes", "variants"], 1)
    if head != typed:
        close = difflib.get_close_matches(head.lower(), ["axes", "variants"], 1) or close
    cure = f"did you mean {close[0]}?" if close else "`latent-actions train --help` lists them."
    raise InputError(f"There is no setting {typed!r}; {cure}")


def short_name(name: str) -> str:
    """Without its group, unless that would be ambiguous."""
    last = name.rpartition(".")[2]
    return last if name in schema() and sum(other.rpartition(".")[2] == last for other in schema()) == 1 else name


def is_table(name: str) -> bool:
    """Whether this is a setting such as `env_kwargs`, whose entries can be named one by one."""
    return name in schema() and get_origin(schema()[name].kind) is dict


def converted(name: str, value: Any, folder: Path) -> Any:
    """The value as the setting's type. A relative path starts from `folder`."""
    try:
        json.dumps(value)
    except TypeError:
        raise InputError(f"{short_name(name)} holds a date or a time; put it in quotes.") from None
    if name not in schema():
        return value
    try:
        return _as(schema()[name].kind, value, folder)
    except TypeError:
        kind = schema()[name].kind
        cure = f"give {_described(kind)}"
        if isinstance(value, list) and value and all(_fits(kind, entry, folder) for entry in value):
            cure = "to try each of these, move it under [axes]"
        raise InputError(f"{short_name(name)} is {json.dumps(value, ensure_ascii=False)}; {cure}.") from None


def build(values: Mapping[str, Any], kind: Any = RunSettings) -> Any:
    """Settings from values by full name."""
    given = {name: value for name, value in values.items() if "." not in name}
    for group in {name.partition(".")[0] for name in values if "." in name}:
        inner = {name.partition(".")[2]: value for name, value in values.items() if name.startswith(f"{group}.")}
        hint = get_type_hints(kind)[group]
        given[group] = build(inner, hint) if is_dataclass(hint) else given.get(group, {}) | inner
    return kind(**given)


def flattened(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings by full name. One that they are too old to have is at its default."""
    flat = {}
    for name, setting in schema().items():
        *groups, last = name.split(".")
        holder = stored
        for group in groups:
            holder = holder.get(group, {})
        flat[name] = holder.get(last, setting.default)
    return json.loads(json.dumps(flat, default=os.fspath))


def _leaves(kind: Any, prefix: str) -> Iterator[tuple[str, Setting]]:
    hints = get_type_hints(kind)
    for field in fields(kind):
        if is_dataclass(hints[field.name]):
            yield from _leaves(hints[field.name], f"{prefix}{field.name}.")
        elif field.init:
            default = field.default if field.default_factory is MISSING else field.default_factory()
            yield prefix + field.name, Setting(hints[field.name], default)


def _as(kind: Any, value: Any, folder: Path) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        # None first, or it would be taken for a path.
        for part in sorted(parts, key=lambda part: part is not NoneType):
            if _fits(part, value, folder):
                return _as(part, value, folder)
    elif origin is Literal:
        if any(value == part and type(value) is type(part) for part in parts):
            return value
    elif origin is tuple:
        if isinstance(value, list) and (parts[-1] is ... or len(parts) == len(value)):
            kinds = parts[:1] * len(value) if parts[-1] is ... else parts
            return tuple(_as(part, entry, folder) for part, entry in zip(kinds, value, strict=True))
    elif kind is NoneType:
        if value == "None":  # TOML has no null, and this is how the command line spells it.
            return None
    elif kind is Path:
        if isinstance(value, str) and value:
            return Path(os.path.normpath(folder / os.path.expanduser(value)))  # noqa: PTH111
    elif kind in (int, float):
        if type(value) is int or (type(value) is float and (value.is_integer() or (kind is float and value == value))):
            return kind(value)
    elif type(value) is (origin or kind):
        return value
    raise TypeError(value)


def _fits(kind: Any, value: Any, folder: Path) -> bool:
    try:
        _as(kind, value, folder)
    except TypeError:
        return False
    return True


def _described(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(map(_described, parts))
    if origin is Literal:
        return f"one of {', '.join(map(json.dumps, parts))}"
    if origin is tuple:
        return f"a list{'' if parts[-1] is ... else f' of {len(parts)}'}, each {_described(parts[0])}"
    return '"None"' if kind is NoneType else _WORDS.get(origin or kind, str(kind))
