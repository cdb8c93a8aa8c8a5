"""The rows of a label file, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from latent_actions.errors import InputError

HEADINGS = {
    "episode": ("episode", "ep", "episodeid", "episodeindex", "episodenumber"),
    "file": ("file", "filename", "video", "clip", "folder", "path", "source"),
    "step": ("step", "frame", "timestep", "t", "stepindex", "frameindex", "framenumber"),
    "action": ("action", "actionname", "actionid", "label"),
}
DELIMITERS = ",;\t| "
ENCODINGS = ("utf-8", "windows-1252", "latin-1")
"""Without a byte-order mark, the first that fits. Any bytes fit the last, which thus stands for all the others."""
MOST_TITLE_LINES = 30
MOST_BYTES = 2**30


@dataclass(frozen=True)
class Row:
    """The cells of one label as text. None stands for a column that the file lacks."""

    line: int
    step: str
    action: str
    episode: str | None = None
    file: str | None = None


def read_text(path: Path) -> str:
    from bs4.dammit import UnicodeDammit  # Slow to import, and only label files need it.

    if not path.is_file():
        raise InputError("It does not exist; check the path.")
    if not path.stat().st_size:
        raise InputError("It is empty, with no heading or labels; give rows of episode or file, step and action.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"It is above the limit of {MOST_BYTES // 2**30} GiB for a label file; give fewer labels.")
    # The statistical detectors take a short UTF-8 file with one Japanese name for Windows-1252.
    found = UnicodeDammit(path.read_bytes(), user_encodings=ENCODINGS)
    text = found.unicode_markup or ""
    if found.original_encoding == ENCODINGS[-1] or "\0" in text:
        raise InputError("It is not a text file in UTF-8, UTF-16 or Windows-1252; save it as CSV in UTF-8.")
    return text.replace("\ufeff", "").rstrip("\x1a")


def read_rows(text: str) -> Iterator[Row]:
    delimiter, skipped, heading, columns = _find_heading(text)
    for line, cells in _records(text, delimiter):
        if line > skipped and cells != heading:
            if heading and any(cells[len(heading) :]):
                raise InputError(f"Line {line} has more cells than the heading; quote any that hold a {delimiter!r}.")
            yield Row(line, **{name: cells[index] if index < len(cells) else "" for name, index in columns.items()})


def whole_number(cell: str, column: str, line: int, *, grouped: bool = False) -> int | None:
    """Spreadsheets write 3 as 3.0 or 3,00, and 12000 as 12 000 or 1.2E+04. None if `cell` is no number at all.

    12,000 is read only if the column is known to be `grouped` in thousands, since it may be 12 to three decimals.
    """
    text = cell.lstrip("'").replace("−", "-")
    if not grouped and re.fullmatch(r"[1-9]\d{0,2}[.,]000", text):
        raise InputError(f"Line {line} has the {column} {cell!r}, which may be units or thousands; write it plainly.")
    if re.fullmatch(r"[1-9]\d{0,2}([ ,.'’_])\d{3}(\1\d{3})*", text):
        text = re.sub(r"\D", "", text)
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
        return None
    if not (value := float(text.replace(",", "."))).is_integer() or abs(value) > 2**53:
        raise InputError(f"Line {line} has the {column} {cell!r}; give a whole number, counted from zero.")
    return int(value)


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        cells = [unicodedata.normalize("NFKC", cell).strip().strip("\u200b") for cell in record]
        if any(cells):
            yield reader.line_num, cells


def _find_heading(text: str) -> tuple[str, int, list[str], dict[str, int]]:
    """The delimiter, the heading's line and cells, and the index of each column.

    The delimiter is the one under which the columns' names appear. `csv.Sniffer` counts characters instead, and is
    misled by title rows and decimal commas.
    """
    top = "".join(io.StringIO(text[:100_000], newline=None).readlines()[:MOST_TITLE_LINES])
    for delimiter in DELIMITERS:
        for line, cells in _records(top, delimiter):
            words = [re.sub(r"\(.*\)|[\W_]", "", cell.casefold()) for cell in cells]
            names = {name: next((w for w in known if w in words), None) for name, known in HEADINGS.items()}
            if names["step"] and names["action"] and (delimiter != " " or len(cells) <= len(HEADINGS) + 1):
                if twice := [word for word in names.values() if word and words.count(word) > 1]:
                    raise InputError(f"Line {line} has two columns named {twice[0]}; keep one.")
                return delimiter, line, cells, {name: words.index(word) for name, word in names.items() if word}
    for delimiter in DELIMITERS:
        _, cells = next(_records(top, delimiter), (0, []))
        if len(cells) == 3 and cells[1].isdecimal():
            return delimiter, 0, [], {"episode" if cells[0].isdecimal() else "file": 0, "step": 1, "action": 2}
    raise InputError(
        "It has no heading with the columns step and action; begin it with `episode,step,action` or `file,step,action`."
    )
