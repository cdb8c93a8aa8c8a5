"""CSV, Parquet and Arrow files as pyarrow's tables. They hold a state log, or imitation's trajectories."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from statistics import median_high
from typing import Any

from latent_actions.data.episode import Episode
from latent_actions.data.readers import imitation, state_logs
from latent_actions.data.readers.arrow import parquet_file, pyarrow
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.names import COLUMNS, FLAGS, OBSERVATIONS, named, plain
from latent_actions.data.readers.text import BLANKS, NUMBER, TRUTHS, Sheet, require_decimal_commas
from latent_actions.errors import InputError

BATCH = 4096


def read(path: Path, context: ReadContext) -> Iterator[Episode]:
    opener = OPENERS[path.suffix.lower()]
    table = _csv(path, context.options.action_names) if opener is _csv else opener(path)
    reader = imitation if imitation.is_trajectories(table) else state_logs
    return reader.episodes(table, context.name(path), context)


def has_observations(path: Path, keys: Sequence[str]) -> bool:
    """Whether this is a CSV file with the columns `keys`, or without any, with columns named as observations."""
    try:
        names = _heading(Sheet(path))[1]
    except (InputError, OSError, csv.Error):
        return False
    return set(keys) <= set(names) if keys else bool(state_logs.parts_of(names, OBSERVATIONS))


def _parquet(path: Path) -> Any:
    with parquet_file(path) as file:
        return file.read(use_threads=False)


def _arrow(path: Path) -> Any:
    """A stream, as Hugging Face's `datasets` saves it."""
    return pyarrow("ipc").open_stream(pyarrow().memory_map(str(path))).read_all()


def _csv(path: Path, action_names: Sequence[str] = ()) -> Any:
    arrow, sheet = pyarrow(), Sheet(path)
    first, names = _heading(sheet)
    rows, commas = _rows(sheet, first, names), list[str]()
    batches = iter(lambda: list(islice(rows, BATCH)), [])
    pieces = [[arrow.array(cells) for cells in zip(*batch, strict=True)] for batch in batches]
    columns = [arrow.chunked_array([piece[index] for piece in pieces], arrow.string()) for index in range(len(names))]
    flags = named(names, {role: COLUMNS[role] for role in FLAGS}).values()
    words = [() if name in flags else action_names for name in names]
    table = arrow.table([_typed(column, kept, commas) for column, kept in zip(columns, words, strict=True)], names)
    require_decimal_commas(" ".join(commas))
    return table


def _heading(sheet: Sheet) -> tuple[int, list[str]]:
    """Its line and its names. A title is narrower than most rows below it, or fits them worse than the next row."""
    rows = sheet.top()
    widths = [max((place + 1 for place, cell in enumerate(cells) if cell), default=0) for _, cells in rows]
    for index, ((line, cells), (_, below)) in enumerate(pairwise([*rows, (0, ["0"])])):
        fits_better = len(below) < widths[index] or sum(map(bool, below)) > sum(map(bool, cells))
        if fits_better and not any(re.match(r"\W*\d", cell) for cell in below):
            continue
        if widths[index] >= median_high(widths[index:]) and 2 * sum(map(bool, cells)) >= widths[index]:
            if all(re.fullmatch(f"{NUMBER}|", cell) for cell in cells):
                break
            names = [cells[0].lstrip("# "), *cells[1 : widths[index]]]  # `numpy.savetxt` makes a comment of it.
            return line, names[cells[0] == "#" and sheet.delimiter == " " :]
    raise InputError("It has no heading; begin it with the columns' names, such as `episode,position,speed,action`.")


def _rows(sheet: Sheet, first: int, names: list[str]) -> Iterator[list[str]]:
    """Those below the heading, but for comments and the heading again."""
    for line, cells in sheet:
        if line > first and not cells[0].startswith("#") and cells != names:
            if len(cells) < len(names) or "".join(cells[len(names) :]).strip():
                raise InputError(f"Line {line} has {len(cells)} cells under {len(names)} names; give one for each.")
            yield cells[: len(names)]


def _typed(text: Any, words: Sequence[str], commas: list[str]) -> Any:
    """As whole numbers or truth values, numbers, or times, if all cells are. `commas` gains those with a comma.

    None of the `words` is taken for a truth value.
    """
    arrow, compute = pyarrow(), pyarrow("compute")
    text = compute.utf8_trim_whitespace(text)
    text = compute.if_else(compute.is_in(compute.utf8_lower(text), arrow.array([*BLANKS, "none"])), None, text)
    known = {word: value for word, value in TRUTHS.items() if word not in map(plain, words)}
    truths = arrow.array(known.values()).take(compute.index_in(compute.utf8_lower(text), arrow.array([*known])))
    pointed = compute.coalesce(truths, compute.replace_substring(compute.replace_substring(text, ",", "."), "−", "-"))
    for kind in (arrow.int64(), arrow.float64(), arrow.timestamp("ns"), arrow.timestamp("ns", "UTC")):
        with suppress(arrow.ArrowInvalid):
            typed = pointed.cast(kind)
            if kind == arrow.float64() and compute.any(compute.match_substring(text, ",")).as_py():
                commas += text.drop_null().to_pylist()
            return typed
    return text


OPENERS = {".csv": _csv, ".tsv": _csv, ".parquet": _parquet, ".arrow": _arrow}
