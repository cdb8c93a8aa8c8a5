"""Listing a folder of recordings in the order that people expect."""

import os
import re
import unicodedata
from pathlib import Path, PurePosixPath

EPISODE = r"(?i:demo(?:nstration)?|traj(?:ectory)?|episode|(?<![a-z])ep)[_-]?\d+"


def natural(name: str) -> tuple[list[tuple[str, int]], str]:
    """A sorting key that puts frame2 before frame10."""
    return [(text, int(number or -1)) for text, number in re.findall(r"(\D*)(\d*)", folded(name))], name


def folded(name: str) -> str:
    """Without what file systems and spreadsheets change: case, the encoding of accents, and kinds of space."""
    return unicodedata.normalize("NFKC", name).casefold()


def listing(root: Path, pattern: str | None) -> list[Path]:
    """The files at any depth, but for hidden ones and what macOS adds to archives."""
    files, seen = [], set()
    for folder, children, names in os.walk(root, followlinks=True, onerror=_raise):
        if (real := os.path.realpath(folder)) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(name for name in children if not name.startswith((".", "__MACOSX")))
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    if pattern:
        files = [
            file for file in files if PurePosixPath(folded(file.relative_to(root).as_posix())).match(folded(pattern))
        ]
    return sorted(files, key=lambda file: [natural(part) for part in file.relative_to(root).parts])


def _raise(error: OSError) -> None:
    raise error
