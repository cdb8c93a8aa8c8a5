"""CSV files in which text stays text, also in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from latent_actions.storage.files import replacing

FORMULA = re.compile(r"(?!-\d*\.?\d+(e[-+]?\d+)?\Z)'*[-=+@\s\uff0b\uff0d\uff1d\uff20]")
"""The start of what a spreadsheet would run or trim. A negative number is harmless, and should stay a number."""


def text_cell(text: str) -> str:
    """`text` as it is written: behind an apostrophe if need be, and with a file name's undecodable bytes escaped."""
    return ("'" * bool(FORMULA.match(text)) + text).encode(errors="backslashreplace").decode()


def write_rows(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """In UTF-8. None is an empty cell."""
    with replacing(path) as file:
        # Before Python 3.13, a carriage return is quoted only if it is part of the line ending.
        lines = SimpleNamespace(write=lambda line: file.write(line.removesuffix("\r\n").encode() + b"\n"))
        csv.writer(lines).writerows([text_cell(c) if isinstance(c, str) else c for c in row] for row in rows)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """A row's cell is empty where it lacks the column, and its other keys are left out."""
    write_rows(path, [columns, *(map(row.get, columns) for row in rows)])


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows that `write_csv` wrote."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, restval=""))
    return [{name: c.removeprefix("'") if FORMULA.match(c) else c for name, c in row.items()} for row in rows]
