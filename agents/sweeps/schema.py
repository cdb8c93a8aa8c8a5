"""The settings that a grid can name. They are read off a command's dataclass, so a new one needs no work here."""

import difflib
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import NoneType
from typing import Any, ClassVar, Literal, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter

from latent_actions.agents.checkpoints.files import is_factory
from latent_actions.agents.runs.settings import paths_in
from latent_actions.errors import InputError

_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", Path: "a path", dict: "a table"}
_NOT_SETTINGS = ("out", "device", "force", "jobs", "cpus", "slurm")


class Schema:
    """The settings of the command `name`, whose dataclass is `kind`.

    Attributes:
        types: Each setting's type by its full name, such as `seed` and `lapo.n_codes`.
    """

    name: ClassVar[str]
    kind: ClassVar[Any]

    def __init__(self) -> None:
        self.types = dict(_leaves(self.kind, ""))
        self._endings = Counter(name.rpartition(".")[2] for name in self.types)

    def full_name(self, typed: str) -> str:
        """A setting may also be named as its flag is: without its group, and with hyphens."""
        head, _, rest = typed.partition(".")
        if rest and self.is_table(head):
            return f"{head.replace('-', '_')}.{rest}"
        names = {self.short_name(name): name for name in self.types} | {name: name for name in self.types}
        names |= {"from": "from_run"} if "from_run" in names else {}
        if (name := typed.replace("-", "_")) in names:
            return names[name]
        if name in _NOT_SETTINGS:
            raise InputError(f"{typed} does not belong in a grid; give --{name} to the command.")
        if name == "mixed_precision":
            raise InputError(f"A sweep trains in full precision; leave {typed} out.")
        close = difflib.get_close_matches(name.lower().rpartition(".")[2], [*names, "axes", "variants"], 1)
        if head != typed:
            close = difflib.get_close_matches(head.lower(), ["axes", "variants"], 1) or close
        cure = f"did you mean {close[0]}?" if close else f"`latent-actions {self.name} --help` lists them."
        raise InputError(f"There is no setting {typed!r}; {cure}")

    def short_name(self, name: str) -> str:
        """Without its group, unless that would be ambiguous."""
        last = name.rpartition(".")[2]
        return last if name in self.types and self._endings[last] == 1 else name

    def is_table(self, name: str) -> bool:
        """Whether this is a setting such as `env_kwargs`, whose entries can be named one by one."""
        return get_origin(self.types.get(name.replace("-", "_"))) is dict

    def converted(self, name: str, value: Any, folder: Path) -> Any:
        """The value as the setting's type. A relative path starts from `folder`."""
        try:
            written = json.dumps(value, ensure_ascii=False)
        except TypeError:
            raise InputError(f"{self.short_name(name)} holds a date or a time; put it in quotes.") from None
        if name not in self.types:
            return value
        if name == "policy" and is_factory(value):
            return Path(value)
        kind = self.types[name]
        try:
            return _validated(kind, value, folder)
        except ValueError:
            cure = f"give {_described(kind)}"
        with suppress(ValueError):
            if isinstance(value, list) and [_validated(kind, entry, folder) for entry in value]:
                cure = "to try each of these, move it under [axes]"
        raise InputError(f"{self.short_name(name)} is {written}; {cure}.")

    def build(self, values: Mapping[str, Any]) -> Any:
        """Settings from values by full name. Not through pydantic, which would wrap the classes' own `InputError`."""
        whole = {name: value for name, value in values.items() if name in self.types}
        for name in (name for name in values if name not in self.types):
            table, _, key = name.partition(".")
            whole[table] = whole.get(table, {}) | {key: values[name]}
        return _built(self.kind, whole, "")

    def flattened(self, stored: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
        """Settings that are nested as in a run's config, by full name."""
        flat: dict[str, Any] = {}
        for name, value in stored.items():
            is_group = isinstance(value, dict) and prefix + name not in self.types
            flat |= self.flattened(value, f"{prefix}{name}.") if is_group else {prefix + name: value}
        return flat


def _built(kind: Any, values: Mapping[str, Any], prefix: str) -> Any:
    groups = {f.name: f.type for f in fields(kind) if is_dataclass(f.type)}
    own = {f.name: values[prefix + f.name] for f in fields(kind) if prefix + f.name in values}
    return kind(**own, **{name: _built(group, values, f"{prefix}{name}.") for name, group in groups.items()})


def _leaves(kind: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    hints = get_type_hints(kind)
    for name in (field.name for field in fields(kind) if field.init):
        if is_dataclass(hints[name]):
            yield from _leaves(hints[name], f"{prefix}{name}.")
        else:
            yield prefix + name, hints[name]


def _validated(kind: Any, value: Any, folder: Path) -> Any:
    """Strictly, so that `true` and "3" are not numbers, and from JSON, where a list is a tuple and text a path."""
    typed = TypeAdapter(kind).validate_json(json.dumps(_meant(value)), strict=True)
    if typed != typed or (_has_paths(typed) and "" in (value if isinstance(value, list) else [value])):
        raise ValueError(value)  # NaN, or what would be taken for `folder`.
    if not _has_paths(typed):
        return typed
    paths = tuple(Path(os.path.normpath(folder / os.path.expanduser(one))) for one in paths_in(typed))  # noqa: PTH111
    return paths[0] if len(paths) == 1 else paths


def _has_paths(value: Any) -> bool:
    return isinstance(value, Path) or (isinstance(value, tuple) and any(map(_has_paths, value)))


def _meant(value: Any) -> Any:
    """TOML has no null, which the command line spells None, and takes 1e5 for a float."""
    if isinstance(value, list):
        return [_meant(entry) for entry in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return None if value == "None" else value


def _described(kind: Any) -> str:
    """pydantic says what is wrong with each entry and each member of a union, and not what would be right."""
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin is Literal:
        return f"one of {', '.join(map(json.dumps, parts))}"
    if origin is tuple:
        return f"a list{'' if parts[-1] is ... else f' of {len(parts)}'}, each {_described(parts[0])}"
    return '"None"' if kind is NoneType else _WORDS.get(origin) or " or ".join(map(_described, parts))
