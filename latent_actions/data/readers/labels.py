"""Giving episodes the actions in a CSV file of episode or file, step and action."""

import re
import warnings
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
from gymnasium import spaces

from latent_actions.data.capture import Capture
from latent_actions.data.episode import Episode
from latent_actions.data.readers.context import naming
from latent_actions.data.readers.folders import folded
from latent_actions.data.readers.label_rows import Row, read_rows, read_text, whole_number
from latent_actions.data.skipping import agreed
from latent_actions.errors import InputError
from latent_actions.spaces import action_spec
from latent_actions.spaces.columns import UNKNOWN_ACTION

BLANKS = ("", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "unknown")
MOST_ACTIONS = 2**16
Scope = int | str | None
"""What a label's step counts within: an episode, a file, or the only recording."""


class Labels:
    """Steps count the source's frames from zero: from the start of the file or of the episode, whichever is named."""

    def __init__(self, path: Path, action_names: Sequence[str] = ()) -> None:
        self.path = path
        self.names = {_plain(name): index for index, name in enumerate(action_names)}
        if len(self.names) < len(action_names):
            raise InputError(f"The action names {', '.join(action_names)} repeat one; give each once.")
        self.action_space = spaces.Discrete(len(action_names)) if action_names else None
        groups: dict[Scope, array[int]] = defaultdict(lambda: array("q"))
        self._numbered: dict[Scope, set[str]] = defaultdict(set)
        with naming(path):
            text = read_text(path)
            # A column that shows decimals shows them in every cell.
            grouped = any(row.step.isdecimal() for row in read_rows(text))
            for row in read_rows(text):
                if (row.file or row.episode or row.step).startswith("#") and not row.step.isdecimal():
                    continue
                if (action := self._action(row)) == UNKNOWN_ACTION:
                    continue
                scope, step = _scope(row), _count(row.step, "step", row.line, grouped)
                self._numbered[scope].add(row.episode or "")
                groups[scope].extend((step, action, row.line))
            if not groups:
                raise InputError("It holds no labels; give rows of episode or file, step and action.")
            self._groups = {scope: _by_step(np.reshape(rows, (-1, 3))) for scope, rows in groups.items()}
        """For each episode or file, rows of step, action and line."""
        self._first_lines = {scope: rows[:, 2].min() for scope, rows in self._groups.items()}
        self._by_file = not isinstance(next(iter(groups)), int)
        self._tails: dict[str, list[str]] = defaultdict(list)
        for scope in groups:
            if isinstance(scope, str):
                for tail in _tails(scope):
                    self._tails[tail].append(scope)

    def attach(self, episodes: Iterable[Episode], capture: Capture, space: spaces.Space | None) -> Iterator[Episode]:
        """The episodes with these actions in place of their own. Labels that fit none are refused at the end."""
        with naming(self.path):
            self._require_within(space)
        skip, mixed = capture.frame_skip, 0
        owners: dict[Scope, str | None] = {}
        ends: dict[Scope, int] = {}
        sources: list[str | None] = []
        for index, episode in enumerate(episodes):
            sources.append(episode.source)
            start = (episode.first_frame or 0) if self._by_file else 0
            found = [np.empty((0, 3), int)]
            with naming(self.path):
                for scope in self._scopes(episode, index, owners):
                    ends[scope] = start + (len(episode) + 1) * skip
                    rows = self._groups[scope]
                    found.append(rows[slice(*rows[:, 0].searchsorted([start, start + len(episode) * skip]))])
            steps, actions, _ = np.concatenate(found).T
            labelled, disputed = agreed((steps - start) // skip, actions, len(episode))
            mixed += disputed
            yield replace(episode, actions=labelled)
        with naming(self.path):
            if not self._by_file and capture.source == "frames":
                _require_plain_numbering(sources)
            self._require_all_used(ends, sources)
        if mixed:
            message = f"{mixed:,} transitions span frames with different labels, and are left unlabelled."
            warnings.warn(f"{self.path}: {message}", stacklevel=1)

    def _action(self, row: Row) -> int:
        if (name := _plain(row.action)) in self.names:
            return self.names[name]
        if row.action.casefold() in BLANKS:
            return UNKNOWN_ACTION
        if (number := whole_number(row.action, "action", row.line)) is None:
            cure = f"use one of {', '.join(self.names)}" if self.names else "list the names in order in `action_names`"
            raise InputError(f"Line {row.line} has the action {row.action!r}; {cure}.")
        if number < UNKNOWN_ACTION:
            raise InputError(f"Line {row.line} has the action {number}; count actions from zero.")
        return number

    def _scopes(self, episode: Episode, index: int, owners: dict[Scope, str | None]) -> list[Scope]:
        """The groups of labels that are meant for `episode`."""
        if not self._by_file:
            return [index] if index in self._groups else []
        scopes: list[Scope] = [None] if None in self._groups else []
        if episode.source is not None:
            name = folded(episode.source)
            # A label may give less of the path than the source has, or more, and may leave out the extension.
            short = [tail for form in (name, str(PurePosixPath(name).with_suffix(""))) for tail in _tails(form)]
            scopes += dict.fromkeys([*(tail for tail in short if tail in self._groups), *self._tails.get(name, ())])
        for scope in scopes:
            line = self._first_lines[scope]
            if scope in owners and (episode.first_frame is None or len(self._numbered[scope]) > 1):
                cure = "label by `episode` alone" if episode.first_frame is None else "keep only one of those columns"
                raise InputError(f"The file on line {line} has several episodes, so its steps are ambiguous; {cure}.")
            if owners.setdefault(scope, episode.source) != episode.source:
                raise InputError(
                    f"Line {line} may mean {owners[scope]} or {episode.source}; give that path in a `file` column."
                )
        return scopes

    def _require_within(self, space: spaces.Space | None) -> None:
        count = MOST_ACTIONS if space is None else action_spec(space).size
        for rows in self._groups.values():
            for _, action, line in rows[rows[:, 1] >= count][:1]:
                raise InputError(f"Line {line} has the action {action}; give one from 0 to {count - 1}.")

    def _require_all_used(self, ends: dict[Scope, int], sources: list[str | None]) -> None:
        for scope, rows in self._groups.items():
            name = f"episode {scope}" if isinstance(scope, int) else repr(scope) if scope else "the recording"
            line = self._first_lines[scope]
            if scope not in ends:
                named = f"name a file such as {sources[0]}" if sources[0] else "label by `episode`"
                cure = named if self._by_file else f"count episodes from 0 to {len(sources) - 1}"
                raise InputError(f"Line {line} is for {name}, which the recordings do not have; {cure}.")
            for step, _, line in rows[rows[:, 0] >= ends[scope]][:1]:
                raise InputError(
                    f"Line {line} is for step {step}, off the end of {name}; count from 0 to {ends[scope] - 1}."
                )


def _by_step(rows: np.ndarray) -> np.ndarray:
    """(N, 3) rows of step, action and line: the first for each step, in the order of the steps."""
    _, firsts, inverse = np.unique(rows[:, 0], return_index=True, return_inverse=True)
    earlier = rows[firsts[inverse]]
    for index in np.flatnonzero(earlier[:, 1] != rows[:, 1])[:1]:
        raise InputError(f"Lines {earlier[index, 2]} and {rows[index, 2]} give one step different actions; keep one.")
    return rows[firsts]


def _scope(row: Row) -> Scope:
    if row.file == "":
        raise InputError(f"Line {row.line} names no file; fill it in on every row.")
    if row.file is not None:
        return str(PurePosixPath(folded(row.file).replace("\\", "/")))
    return None if row.episode is None else _count(row.episode, "episode", row.line)


def _count(cell: str, column: str, line: int, grouped: bool = False) -> int:
    if (number := whole_number(cell, column, line, grouped=grouped)) is None or number < 0:
        raise InputError(f"Line {line} has the {column} {cell!r}; give a whole number, counted from zero.")
    return number


def _plain(name: str) -> str:
    return " ".join(folded(name).replace("_", " ").split())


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
