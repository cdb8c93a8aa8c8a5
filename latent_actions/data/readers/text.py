"""The one reader of CSV files: labels, the names of codes, and state logs."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from latent_actions.errors import InputError

MOST_BYTES, TOP_LINES = 2**30, 60
BLANKS = ("", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "unknown")
TRUTHS = dict.fromkeys(("false", "no", "falsch", "faux", "falso"), "0")
TRUTHS |= dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero"), "1")
NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?"


class Sheet:
    """Iterates over the rows that are not blank: each one's line, and its cells as they are written."""

    def __init__(self, path: Path) -> None:
        from bs4.dammit import UnicodeDammit  # Both are slow to import.
        from clevercsv import Detector

        if not path.is_file() or not path.stat().st_size:
            raise InputError("It does not exist, or is empty and has no heading; check the path.")
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"It is above the limit of {MOST_BYTES // 2**30} GiB for a CSV file; split it.")
        decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
        self.encoding = decoded.original_encoding
        self._text = (decoded.unicode_markup or "").replace("\ufeff", "").rstrip("\x1a")
        if "\0" in self._text:
            raise InputError("It is not a text file; save it as CSV in UTF-8.")
        top = "\n".join(self._text[:100_000].splitlines()[:TOP_LINES])
        dialect = Detector().detect(top, delimiters=list(",;\t|"))
        self.delimiter = (dialect and dialect.delimiter) or " "

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(self._text, newline=""), delimiter=self.delimiter, skipinitialspace=True)
        return ((reader.line_num, cells) for cells in reader if "".join(cells).strip(" \t\xa0\u200b"))

    def top(self) -> list[tuple[int, list[str]]]:
        """The rows among which the heading is, trimmed."""
        return [(line, [trimmed(cell) for cell in cells]) for line, cells in islice(self, TOP_LINES)]


def trimmed(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().strip("\u200b")


def bare(heading: str) -> str:
    """A column's name without its units and marks: `Frame No.` and `frame (from 0)` are `frame`."""
    return re.sub(r"\(.*\)|\[\D*\]|\b(no|nr)\b|[\W_]", "", heading.casefold())


def require_decimal_commas(numbers: str) -> None:
    """Refuse a file's `numbers`, joined by spaces, unless any commas in them can be read as decimal points."""
    if "," not in numbers:
        return
    plain = re.search(r"(?<!\d)(0?|\d{4,}),\d|,(\d\d?|\d{4,})(?!\d)", numbers)
    if doubtful := re.search(rf"(?<!\d)[1-9]\d{{0,2}}[{'.' if plain else ','}]\d{{3}}(?!\d)", numbers):
        raise InputError(
            f"It has numbers such as {doubtful[0]}, whose point or comma may mark decimals or thousands; write all "
            "numbers with a decimal point and nothing between the thousands."
        )
