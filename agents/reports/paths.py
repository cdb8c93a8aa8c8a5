"""A page is made to be mailed, so it does not say where on the disk its folders are."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from html import escape, unescape
from pathlib import Path

from latent_actions.agents.reports.markup import Html

WORD_START = r"(?<=[\s>;(\[=\"`])"
"""In markup, where a quotation mark in the text ends in a semicolon."""
TOP_FOLDER = r"(?:/|[A-Za-z]:\\)[^\s/\\<>\"&]+"


def with_relative_paths(page: Html, folders: Sequence[Path]) -> Html:
    """Every absolute path, in a setting or in an error, becomes relative to the parent of the first of the `folders`.

    Only a path's start is rewritten, so it does not matter where one with spaces in it ends.
    """
    base = Path(os.path.normpath(folders[0].absolute())).parent
    starts = {str(path): base for path in (base, *base.parents)[:-1]}
    real = folders[0].resolve().parent
    starts = {str(path): real for path in (real, *real.parents)[:-1]} | starts
    known = "|".join(re.escape(escape(start)) for start in sorted(starts, key=len, reverse=True)) or TOP_FOLDER

    def relative(match: re.Match[str]) -> str:
        start, separator = unescape(match[1]), match[2]
        # A word after a slash is a path if it goes on as one, or is there.
        with suppress(ValueError, OSError):  # On Windows no relative path leads to another drive.
            if separator or Path(start).exists():
                found = os.path.relpath(start, starts.get(start, base))
                needless = found == os.curdir and separator and not page.startswith("-", match.end())
                return "" if needless else escape(found) + separator
        return match[0]

    return Html(re.sub(rf"{WORD_START}((?:{known})(?=[/\\<])|{TOP_FOLDER})([/\\]|(?=[\s<\"&]))", relative, page))
