"""Reading a grid file into its cells."""

import itertools
import json
import math
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from latent_actions.agents.checkpoints.files import is_factory
from latent_actions.agents.sweeps.commands import COMMANDS, TRAIN, Command
from latent_actions.agents.sweeps.schema import Schema
from latent_actions.errors import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

VARIANT = "variant"
MOST_CELLS = 100_000
SHIPPED = Path(__file__).with_name("grids")
Axes = dict[str, list[Any]]


@dataclass(frozen=True)
class Cell:
    """One run of a grid.

    Attributes:
        labels: What tells it from the others, as text: its variant, its value on each axis, and last its seed.
        identity: Every setting by full name, as JSON. Paths start from the grid's folder if they lie in it, so that
            a project can be moved.
        inputs: The files and folders that it reads, by setting. Each further path of one has another space after that.
    """

    command: Command
    settings: Any
    labels: dict[str, str]
    identity: dict[str, Any]
    inputs: dict[str, Path]

    def __str__(self) -> str:
        return _described(self.labels)


@dataclass(frozen=True)
class Grid:
    """
    Attributes:
        plot: What the file's `[plot]` says.
    """

    command: Command
    cells: list[Cell]
    plot: Any


def read_grid(path: Path, seeds: Sequence[int] = ()) -> Grid:
    """Each variant crossed with the axes, in the file's order but with the seeds innermost.

    Args:
        seeds: If there are any, they replace those of the file and of every variant.
    """
    content, folder = _parsed(path), path.absolute().parent.resolve()
    plot = content.pop("plot", {})
    with error_context(str(path)):
        if (command := COMMANDS.get(str(named := content.pop("command", TRAIN.name)))) is None:
            raise InputError(f"command is {named!r}; give {' or '.join(map(json.dumps, COMMANDS))}.")
        variants = content.pop("variants", {"": {}})
        if not (isinstance(variants, dict) and variants and all(isinstance(v, dict) for v in variants.values())):
            raise InputError("Each variant is a table with a name; begin one with a line such as [variants.cloning].")
        shared = _level(command, content, folder)
    chosen = _level(command, {"axes": {"seed": list(seeds)}} if seeds else {}, folder)
    cells: list[Cell] = []
    for name, variant in variants.items():
        with error_context(f"{path}, [variants.{name}]"):
            if name and not re.fullmatch(r"\w[\w.+ -]*", name):
                raise InputError("Its name is also a folder's; use letters, digits, spaces and . _ + - only.")
            fixed, axes = _overridden(_overridden(shared, _level(command, variant, folder)), chosen)
        if len(cells) + math.prod(map(len, axes.values())) > MOST_CELLS:
            raise InputError(f"{path} has more than {MOST_CELLS:,} runs; give fewer axes or values.")
        order = sorted(axes, key=lambda axis: axis == "seed")
        for values in itertools.product(*(axes[axis] for axis in order)):
            point = dict(zip(order, values, strict=True))
            labels = {VARIANT: name} if name else {}
            labels |= {command.short_name(axis): text(value, folder) for axis, value in point.items()}
            with error_context(", ".join(filter(None, [str(path), _described(labels)]))):
                cells.append(_cell(command, command.build(fixed | point), labels, folder))
    return Grid(command, cells, plot)


def text(value: Any, folder: Path | None = None) -> str:
    if isinstance(value, Path):
        return str(value.relative_to(folder) if folder and value.is_relative_to(folder) else value)
    if isinstance(value, tuple) and value and isinstance(value[0], Path):
        return " + ".join(text(path, folder) for path in value)
    return str(value) if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@contextmanager
def error_context(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def _parsed(path: Path) -> dict[str, Any]:
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.toml"))}
    if not (path := path if path.is_file() else shipped.get(str(path), path)).is_file():
        raise InputError(f"There is no file {path}; give a grid in TOML, or one of ours: {', '.join(shipped)}.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not text in UTF-8, which TOML requires; save it in that encoding.") from error
    except tomllib.TOMLDecodeError as error:
        cure = 'write each setting once, as in env = "CartPole-v1"'
        raise InputError(f"{path} is not valid TOML: {error}; {cure}.") from error


def _level(schema: Schema, table: dict[str, Any], folder: Path) -> tuple[dict[str, Any], Axes]:
    """The fixed values and the axes of the whole file, or of one variant."""
    listed = table.pop("axes", {})
    if not isinstance(listed, dict):
        raise InputError("axes is not a table; write [axes] and below it lines such as seed = [0, 1, 2].")
    fixed = {name: schema.converted(name, value, folder) for name, value in _named(schema, table).items()}
    axes: Axes = {}
    for name, values in _named(schema, listed).items():
        if not (isinstance(values, list) and values):
            raise InputError(
                f"The axis {schema.short_name(name)} lists no values; give a list, or move it above [axes]."
            )
        if name in fixed:
            raise InputError(f"{schema.short_name(name)} is both fixed and an axis; keep one of the two.")
        axes[name] = [schema.converted(name, value, folder) for value in values]
        if len({json.dumps(value, sort_keys=True, default=str) for value in axes[name]}) < len(values):
            raise InputError(
                f"The axis {schema.short_name(name)} has a value twice, which would count double; give it once."
            )
    return fixed, axes


def _named(schema: Schema, table: Mapping[str, Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for typed, value in _entries(schema, table, ""):
        if (name := schema.full_name(typed)) in named:
            raise InputError(f"{schema.short_name(name)} is given twice; keep one.")
        named[name] = value
    return named


def _entries(schema: Schema, table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and value and not schema.is_table(prefix.rstrip(".")):
            yield from _entries(schema, value, f"{prefix}{key}.")
        elif value != {} or not any(name.startswith(f"{prefix}{key}.") for name in schema.types):
            yield prefix + key, value


def _overridden(shared: tuple[dict[str, Any], Axes], own: tuple[dict[str, Any], Axes]) -> tuple[dict[str, Any], Axes]:
    """What a variant names replaces the file's value or axis. Naming a whole table replaces its entries too."""
    named = {*own[0], *own[1]}
    fixed, axes = ({k: v for k, v in part.items() if not named & {k, k.partition(".")[0]}} for part in shared)
    return fixed | own[0], axes | own[1]


def _cell(command: Command, settings: Any, labels: dict[str, str], folder: Path) -> Cell:
    values = {name: attrgetter(name)(settings) for name in command.types}
    identity = json.loads(json.dumps(values, default=lambda path: text(path, folder)))
    inputs = {name: value for name, value in values.items() if isinstance(value, Path) and not is_factory(value)}
    for name in (name for name in ("data", "dynamics_data") if isinstance(values.get(name), tuple)):
        inputs |= {name + " " * number: path for number, path in enumerate(values[name])}
    return Cell(command, settings, labels | {"seed": str(settings.seed)}, identity, inputs)


def _described(labels: Mapping[str, str]) -> str:
    return ", ".join(value if name == VARIANT else f"{name}={value}" for name, value in labels.items())
