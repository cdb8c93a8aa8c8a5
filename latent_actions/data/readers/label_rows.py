"""The rows of a label file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from latent_actions.data.readers.text import Sheet, bare, trimmed
from latent_actions.errors import InputError

HEADINGS = {
    "episode": ("episode", "ep", "episodeid", "episodeindex", "episodenumber"),
    "file": ("file", "filename", "filepath", "video", "videoname", "clip", "folder", "path", "source"),
    "step": ("step", "frame", "timestep", "t", "stepindex", "frameindex", "framenumber"),
    "action": ("action", "actionname", "actionid", "label"),
}
PART = re.compile(r"actions?(\d+)")


class Layout(NamedTuple):
    """A kind of file that gives actions. Its "step" is whatever a row's action belongs to.

    Attributes:
        bare: The columns of a file that has no heading.
        wanted: How it should begin, for an error.
    """

    headings: dict[str, tuple[str, ...]]
    bare: int
    wanted: str


LABELS = Layout(HEADINGS, 3, "step and action; begin it with `episode,step,action` or `file,step,action`")
CODE_NAMES = Layout(
    {"step": ("code", "codes", "codeid", "codenumber"), "action": (*HEADINGS["action"], "name", "meaning")},
    2,
    "code and action; begin it with `code,action`",
)


class Row(NamedTuple):
    """The cells of one label as text. None stands for a column that the file lacks. `file` is exactly as written."""

    line: int
    step: str
    action: list[str]
    episode: str | None
    file: str | None


@dataclass(frozen=True)
class Heading:
    """The first row that names a step and an action.

    Attributes:
        columns: The index of the step's column, and of any episode's and file's.
        actions: That of the action's, or those of its parts if it is a `vector`.
    """

    line: int
    cells: list[str]
    columns: dict[str, int]
    actions: list[int]
    vector: bool = False


class LabelRows:
    def __init__(self, path: Path, layout: Layout = LABELS) -> None:
        self.sheet, self._layout = Sheet(path), layout
        self.heading = _heading(self.sheet, layout)

    def __iter__(self) -> Iterator[Row]:
        heading = self.heading
        step, episode, file = (heading.columns.get(name) for name in ("step", "episode", "file"))
        width = len(heading.cells) or heading.actions[-1] + 1
        for line, written in self.sheet:
            cells = [trimmed(cell) for cell in written]
            if line <= heading.line or cells == heading.cells:
                continue
            if (heading.cells or self._layout is CODE_NAMES) and any(cells[width:]):
                cure = f"quote any that hold a {self.sheet.delimiter!r}"
                raise InputError(f"Line {line} has more cells than the heading; {cure}.")
            cells += [""] * (width - len(cells))
            yield Row(
                line,
                cells[step or 0],
                [cells[index] for index in heading.actions],
                None if episode is None else cells[episode],
                None if file is None else cells[file] and written[file],
            )


def _heading(sheet: Sheet, layout: Layout) -> Heading:
    rows = sheet.top()
    for line, cells in rows:
        if heading := _named(sheet.delimiter, line, cells, layout.headings):
            return heading
    if rows and len(cells := rows[0][1]) == layout.bare and cells[-2].isdecimal():
        names = ["episode" if cells[0].isdecimal() else "file", "step"][1 - len(cells) :]
        return Heading(0, [], {name: index for index, name in enumerate(names)}, [len(names)])
    raise InputError(f"It has no heading with the columns {layout.wanted}.")


def _named(delimiter: str, line: int, cells: list[str], headings: dict[str, tuple[str, ...]]) -> Heading | None:
    words = [bare(cell) for cell in cells]
    names = {name: word for name, known in headings.items() for word in reversed(known) if word in words}
    parts = sorted((int(found[1]), index) for index, word in enumerate(words) if (found := PART.fullmatch(word)))
    is_sentence = delimiter == " " and len(cells) > len(headings) + 1 + len(parts)
    if "step" not in names or not ("action" in names or parts) or is_sentence:
        return None
    if twice := [word for word in names.values() if words.count(word) > 1]:
        raise InputError(f"Line {line} has two columns named {twice[0]}; keep one.")
    columns = {name: words.index(word) for name, word in names.items()}
    if "action" in columns:
        return Heading(line, cells, columns, [columns["action"]])
    if [number for number, _ in parts] != list(range(len(parts))):
        found_parts = ", ".join(cells[index] for _, index in parts)
        raise InputError(f"Line {line} has the columns {found_parts}; number them from action_0, and each once.")
    return Heading(line, cells, columns, [index for _, index in parts], vector=True)
