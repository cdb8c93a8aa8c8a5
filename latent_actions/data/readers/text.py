"""From a text file's bytes to its text."""

from pathlib import Path

from latent_actions.errors import InputError

ENCODINGS = ("utf-8", "windows-1252", "latin-1")
"""Without a byte-order mark, the first that fits. Any bytes fit the last, which thus stands for all the others."""


def read_text(path: Path) -> str:
    from bs4.dammit import UnicodeDammit  # Slow to import.

    # The statistical detectors take a short UTF-8 file with one Japanese name for Windows-1252.
    found = UnicodeDammit(path.read_bytes(), user_encodings=ENCODINGS)
    text = found.unicode_markup or ""
    if found.original_encoding == ENCODINGS[-1] or "\0" in text:
        raise InputError("It is not a text file in UTF-8, UTF-16 or Windows-1252; save it as CSV in UTF-8.")
    return text.replace("\ufeff", "").rstrip("\x1a")
