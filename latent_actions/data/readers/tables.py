"""CSV, Parquet and Arrow files, through pyarrow. They hold a state log, or imitation's trajectories."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from latent_actions.data.episode import Episode
from latent_actions.data.readers import imitation, state_logs
from latent_actions.data.readers.arrow import parquet_file, pyarrow
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.label_cells import BLANKS
from latent_actions.data.readers.label_rows import MOST_BYTES, MOST_TITLE_LINES, trimmed
from latent_actions.data.readers.names import OBSERVATIONS
from latent_actions.data.readers.text import read_text
from latent_actions.errors import InputError

DELIMITERS = "\t;|, "
"""A file's is the first of these that its lines share, since numbers and lists may hold the later ones."""


def read(path: Path, context: ReadContext) -> Iterator[Episode]:
    table = OPENERS[path.suffix.lower()](path)
    reader = imitation if imitation.is_trajectories(table) else state_logs
    return reader.episodes(table, context.name(path), context)


def has_observations(path: Path, keys: Sequence[str]) -> bool:
    """Whether this is a CSV file with the columns `keys`, or without any, with columns named as observations."""
    try:
        names = _heading(read_text(path))[2]
    except (InputError, OSError, csv.Error):
        return False
    return set(keys) <= set(names) if keys else bool(state_logs.parts_of(names, OBSERVATIONS))


def _parquet(path: Path) -> Any:
    with parquet_file(path) as file:
        return file.read(use_threads=False)


def _arrow(path: Path) -> Any:
    """A stream, as Hugging Face's `datasets` saves it."""
    return pyarrow("ipc").open_stream(pyarrow().memory_map(str(path))).read_all()


def _csv(path: Path) -> Any:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"It is above the limit of {MOST_BYTES // 2**30} GiB for a CSV file; save it as Parquet.")
    text, module = read_text(path), pyarrow("csv")
    delimiter, start, names = _heading(text)
    body = re.sub(r"\n +", "\n", text[start:].lstrip(" ").rstrip(" ") + "\n")
    while f"{delimiter} " in body:  # pyarrow has no `skipinitialspace`.
        body = body.replace(f"{delimiter} ", delimiter)
    blanks = [form for blank in (*BLANKS, "NaN", "None") for form in (blank, blank.upper())]
    try:
        return module.read_csv(
            io.BytesIO(body.encode()),
            module.ReadOptions(column_names=names, use_threads=False),
            module.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            module.ConvertOptions(
                decimal_point=_decimal_point(body, delimiter), null_values=blanks, strings_can_be_null=True
            ),
        )
    except pyarrow().ArrowInvalid as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"Its rows do not fit its heading ({cause}); give each a cell for every column.") from None


def _heading(text: str) -> tuple[str, int, list[str]]:
    """The delimiter, where the rows begin, and the names. Titles fill fewer cells than the rows below them."""
    lines = list(islice(io.StringIO(text[:1_000_000], newline=""), 2 * MOST_TITLE_LINES))
    filled = [line for line in lines if line.strip()]
    delimiter = next((mark for mark in DELIMITERS if 2 * sum(mark in line for line in filled) > len(filled)), ",")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [([trimmed(cell) for cell in cells], reader.line_num) for cells in reader]
    widest = max((sum(map(bool, cells)) for cells, _ in rows), default=0)
    for cells, line in rows:
        if 2 * sum(map(bool, cells)) > widest:
            if all(re.fullmatch(r"[-+\d.,eE]*\d|", cell) for cell in cells[1:]) and not cells[0][:1].isalpha():
                break
            # `numpy.savetxt` makes a comment of the heading.
            names = cells[1:] if cells[0] == "#" and delimiter == " " else [cells[0].lstrip("# "), *cells[1:]]
            return delimiter, sum(map(len, lines[:line])), names
    raise InputError("It has no heading; begin it with the columns' names, such as `episode,position,speed,action`.")


def _decimal_point(body: str, delimiter: str) -> str:
    if delimiter == "," or "[" in body or not (first := re.search(r"[-\d]*\d,\d+", body)):
        return "."
    if not re.search(r"(?<!\d)(0|\d{4,}),\d|\d,(\d\d?|\d{4,})(?!\d)", body):
        raise InputError(
            f"It has numbers such as {first[0]}, whose comma may mark decimals or thousands; write all numbers with "
            "a decimal point and nothing between the thousands."
        )
    return ","


OPENERS = {".csv": _csv, ".tsv": _csv, ".parquet": _parquet, ".arrow": _arrow}
