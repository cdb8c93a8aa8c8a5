"""Giving episodes the actions in a CSV file of episode or file, step and action."""

import re
import warnings
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
from gymnasium import spaces

from latent_actions.data.capture import Capture
from latent_actions.data.episode import Episode
from latent_actions.data.readers.context import naming
from latent_actions.data.readers.folders import folded
from latent_actions.data.readers.label_cells import action_reader, count
from latent_actions.data.readers.label_rows import LabelRows, Row
from latent_actions.data.readers.text import trimmed
from latent_actions.data.skipping import agreed, shifted
from latent_actions.errors import InputError
from latent_actions.storage.tables import text_cell

Scope = int | str | None
"""What a label's step counts within: an episode, a file as the label spells it, or the only recording."""


class Labels:
    """Steps count the source's frames from zero: from the start of the file or of the episode, whichever is named."""

    def __init__(self, path: Path, action_names: Sequence[str] = (), shift: int | None = None) -> None:
        self.path, self.action_names, self.shift = path, action_names, shift
        self.action_space = spaces.Discrete(len(action_names)) if action_names else None
        with naming(path):
            self._rows = LabelRows(path)
        self._by_file = "file" in self._rows.heading.columns or "episode" not in self._rows.heading.columns

    def attach(
        self, episodes: Iterable[Episode], capture: Capture, space: spaces.Space | None, names: Collection[str]
    ) -> Iterator[Episode]:
        """The episodes with these actions in place of their own. Labels that fit none are refused at the end.

        Args:
            names: The episodes' sources. A label that spells one of them exactly is meant for no other.
        """
        with naming(self.path):
            self._read(space)
        self._index({text_cell(name) for name in names})
        skip, mixed = capture.frame_skip, 0
        owners: dict[Scope, str | None] = {}
        ends: dict[Scope, int] = {}
        sources: list[str | None] = []
        for index, (episode, name, start) in enumerate(named_episodes(episodes)):
            sources.append(name)
            start *= self._by_file
            found = [np.empty((0, 2), np.int64)]
            with naming(self.path):
                for scope in self._scopes(episode, name, index, owners):
                    ends[scope] = start + (len(episode) + 1) * skip
                    steps, labels = self._groups[scope]
                    within = slice(*steps.searchsorted([start, start + len(episode) * skip]))
                    found.append(np.column_stack([steps[within], labels[within]]))
                steps, labels = self._by_step(np.concatenate(found))
            actions, disputed = agreed((steps - start) // skip, self._actions[labels], len(episode))
            mixed += disputed
            yield shifted(replace(episode, actions=actions, known=np.ones(len(episode), bool)), self.shift)
        with naming(self.path):
            if not self._by_file and capture.source == "frames":
                _require_plain_numbering(sources)
            self._require_all_used(ends, sources)
        if mixed:
            message = f"{mixed:,} transitions span frames with different labels, and are left unlabelled."
            warnings.warn(f"{self.path}: {message}", stacklevel=1)

    def _read(self, space: spaces.Space | None) -> None:
        """Keep each label's action and line, and for each scope its steps in order with the index of their label."""
        reader = action_reader(self._rows, space, self.action_names)
        groups: dict[Scope, array[int]] = defaultdict(lambda: array("q"))
        values, lines = array("d"), array("q")
        self._numbered: dict[Scope, set[str]] = defaultdict(set)
        # A column that shows decimals shows them in every cell.
        grouped = any(row.step.isdecimal() for row in self._rows)
        for row in self._rows:
            if trimmed(row.file or row.episode or row.step).startswith("#") and not row.step.isdecimal():
                continue
            if (action := reader.read(row)) is None:
                continue
            scope = _scope(row)
            self._numbered[scope].add(row.episode or "")
            groups[scope].extend((count(row.step, "step", row.line, grouped), len(lines)))
            values.extend(action)
            lines.append(row.line)
        if not groups:
            raise InputError("It holds no labels; give rows of episode or file, step and action.")
        self._lines = np.asarray(lines)
        self._actions = reader.stored(np.reshape(values, (len(lines), -1)), self._lines)
        self._first_lines = {scope: lines[rows[1]] for scope, rows in groups.items()}
        self._groups = {scope: self._by_step(np.reshape(rows, (-1, 2))) for scope, rows in groups.items()}

    def _index(self, exact: set[str]) -> None:
        """Make ready to find the other spellings of a source's name: those that are its end, or that end with it."""
        self._whole: dict[str, list[str]] = defaultdict(list)
        self._tails: dict[str, list[str]] = defaultdict(list)
        for scope in self._groups:
            if isinstance(scope, str) and exact.isdisjoint({scope, re.sub(r"#\d+$", "", scope)}):
                self._whole[_loose(scope)].append(scope)
                for tail in _tails(_loose(scope)):
                    self._tails[tail].append(scope)

    def _by_step(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (N, 2) rows of step and label: the steps in order, and the first label of each."""
        steps, firsts, inverse = np.unique(rows[:, 0], return_index=True, return_inverse=True)
        labels, earlier = rows[:, 1], rows[firsts[inverse], 1]
        for index in np.nonzero(self._actions[earlier] != self._actions[labels])[0][:1]:
            first, second = self._lines[[earlier[index], labels[index]]]
            raise InputError(f"Lines {first} and {second} give one step different actions; keep one.")
        return steps, labels[firsts]

    def _scopes(self, episode: Episode, own: str | None, index: int, owners: dict[Scope, str | None]) -> list[Scope]:
        """The groups of labels that are meant for `episode`."""
        if not self._by_file:
            return [index] if index in self._groups else []
        meant: list[Scope] = [None]
        if own and own != episode.source:
            meant += [text_cell(own), *self._tails.get(_loose(own), ())]
            meant += [scope for tail in _tails(_loose(own)) for scope in self._whole.get(tail, ())]
        if episode.source is not None and (own == episode.source or episode.first_frame is None):
            name = _loose(episode.source)
            # A label may give less of the path than the source has, or more, and may leave out the extension.
            short = [tail for form in (name, name.removesuffix(PurePosixPath(name).suffix)) for tail in _tails(form)]
            meant += [text_cell(episode.source), *self._tails.get(name, ())]
            meant += [scope for tail in short for scope in self._whole.get(tail, ())]
        scopes = [scope for scope in dict.fromkeys(meant) if scope in self._groups]
        for scope in scopes:
            line = self._first_lines[scope]
            if scope in owners and (episode.first_frame is None or len(self._numbered[scope]) > 1):
                cure = f"name one, as in {own}" if episode.first_frame is None else "keep only one of those columns"
                raise InputError(f"The file on line {line} has several episodes, so its steps are ambiguous; {cure}.")
            if owners.setdefault(scope, episode.source) != episode.source:
                raise InputError(
                    f"Line {line} may mean {owners[scope]} or {episode.source}; give that path in a `file` column."
                )
        return scopes

    def _require_all_used(self, ends: dict[Scope, int], sources: list[str | None]) -> None:
        for scope, (steps, labels) in self._groups.items():
            name = f"episode {scope}" if isinstance(scope, int) else repr(scope) if scope else "the recording"
            line = self._first_lines[scope]
            if scope not in ends:
                named = f"name a file such as {sources[0]}" if sources[0] else "label by `episode`"
                cure = named if self._by_file else f"count episodes from 0 to {len(sources) - 1}"
                if not name.isascii() and (encoding := self._rows.sheet.encoding) != "utf-8":
                    cure = f"they were read in the encoding {encoding}, so save the labels in UTF-8, or {cure}"
                raise InputError(f"Line {line} is for {name}, which the recordings do not have; {cure}.")
            for index in np.flatnonzero(steps >= ends[scope])[:1]:
                raise InputError(
                    f"Line {self._lines[labels[index]]} is for step {steps[index]}, off the end of {name}; "
                    f"count from 0 to {ends[scope] - 1}."
                )


def named_episodes(episodes: Iterable[Episode]) -> Iterator[tuple[Episode, str | None, int]]:
    """Each with what a label's `file` calls it, and the step at which it begins there.

    Where the episodes of a file are not stretches of its rows, as with the groups of HDF5, the third is `file#2`.
    """
    counts: Counter[str | None] = Counter()
    reached: dict[str | None, int] = {}
    for episode in episodes:
        source, first = episode.source, episode.first_frame
        if first is None or first <= reached.get(source, -1):
            yield episode, source and f"{source}#{counts[source]}", 0
        else:
            reached[source] = first
            yield episode, source, first
        counts[source] += 1


def _scope(row: Row) -> Scope:
    if row.file == "":
        raise InputError(f"Line {row.line} names no file; fill it in on every row.")
    if row.file is not None:
        return row.file
    return None if row.episode is None else count(row.episode, "episode", row.line)


def _loose(path: str) -> str:
    """Without what people, systems and spreadsheets change in a path, such as the apostrophe that marks text."""
    parts = (trimmed(part.lstrip().lstrip("'")) for part in re.split(r"[/\\]", folded(path).replace("\ufeff", "")))
    return "/".join(part for part in parts if part not in ("", "."))


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _require_plain_numbering(sources: list[str | None]) -> None:
    """People number episodes by their files, which a cut or RecordVideo's own numbers would silently shift."""
    if len(set(sources)) == 1:
        return
    for index, source in enumerate(sources):
        own = re.search(r"ep(?:isode)?[-_ ]?(\d+)", source or "", re.IGNORECASE)
        if (index and source == sources[index - 1]) or (own and int(own[1]) != index):
            raise InputError(
                f"Episode {index} of the recordings is in {source}, so episode numbers may not mean what they seem "
                "to; name each recording in a `file` column."
            )
