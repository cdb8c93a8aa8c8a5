"""The rows of a label file, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from latent_actions.errors import InputError

HEADINGS = {
    "episode": ("episode", "ep", "episodeid", "episodeindex", "episodenumber"),
    "file": ("file", "filename", "video", "clip", "folder", "path", "source"),
    "step": ("step", "frame", "timestep", "t", "stepindex", "frameindex", "framenumber"),
    "action": ("action", "actionname", "actionid", "label"),
}
DELIMITERS = ",;\t| "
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


def read_rows(path: Path) -> Iterator[Row]:
    text = _text(path)
    delimiter, skipped, heading, places = _find_heading(text)
    for line, cells in _records(text, delimiter):
        if line > skipped and cells != heading:
            if heading and any(cells[len(heading) :]):
                raise InputError(f"Line {line} has more cells than the heading; quote any that hold a {delimiter!r}.")
            yield Row(line, **{name: cells[place] if place < len(cells) else "" for name, place in places.items()})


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


def _text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} does not exist; check the path.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"It is above the limit of {MOST_BYTES // 2**30} GiB for a label file; give fewer labels.")
    content = path.read_bytes()
    found = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if found is None or "\0" in str(found):
        raise InputError("It is not a text file; save it as CSV in UTF-8.")
    return str(found).replace("\ufeff", "").rstrip("\x1a")


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        cells = [unicodedata.normalize("NFKC", cell).strip().strip("\u200b") for cell in record]
        if any(cells):
            yield reader.line_num, cells


def _find_heading(text: str) -> tuple[str, int, list[str], dict[str, int]]:
    """The delimiter, the heading's line and cells, and the place of each column."""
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
