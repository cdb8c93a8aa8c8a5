"""Standard output on which a name stays text, whatever control characters it holds."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

ESCAPES = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"}


def as_text(text: str) -> str:
    """With each control character spelled out, but for line breaks and tabs."""
    return text.translate(ESCAPES)


class _TextOnly:
    """It says that it is no terminal, so that libraries send no colours of their own."""

    def __init__(self, stream: TextIO) -> None:
        self.unescaped = stream

    def write(self, text: str) -> int:
        self.unescaped.write(as_text(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def isatty(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)


@contextmanager
def text_only() -> Iterator[None]:
    """Within it, all that is printed passes through `as_text`."""
    out, err = (cast(TextIO, _TextOnly(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield


def unescaped(stream: TextIO) -> TextIO:
    """The stream itself, for what has to move the cursor."""
    return getattr(stream, "unescaped", stream)
