"""A CSV file in which a person gives the action that each code stands for."""

import re
from dataclasses import dataclass
from pathlib import Path

from gymnasium import spaces

from latent_actions.data.readers.context import naming
from latent_actions.data.readers.label_cells import Indices, count, plain_name, whole_number
from latent_actions.data.readers.label_rows import CODE_NAMES, LabelRows, Row
from latent_actions.data.readers.text import BLANKS
from latent_actions.errors import InputError
from latent_actions.spaces import action_spec
from latent_actions.spaces.columns import UNKNOWN_ACTION


@dataclass(frozen=True)
class CodeNames:
    """
    Attributes:
        actions: The index of each named code's action.
        invented: The actions' names in their order, if nothing but the file says what the actions are.
    """

    actions: dict[int, int]
    space: spaces.Space
    invented: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: Path, space: spaces.Space | None = None, action_names: tuple[str, ...] = ()) -> "CodeNames":
        """With neither a `space` nor `action_names`, the file's own words are the actions, in alphabetical order."""
        if space is not None and not action_spec(space).categorical:
            raise InputError(f"Codes can be named only after Discrete actions, and these are {space}; give labels.")
        with naming(path):
            table = LabelRows(path, CODE_NAMES)
            if table.heading.vector:
                raise InputError("It has actions of several parts; name each code in one column, `action`.")
            rows = [row for row in table if not row.step.startswith("#")]
            invented = () if space is not None or action_names else _words(rows)
            names = action_names or invented
            space = spaces.Discrete(len(names)) if space is None and names else space
            actions = _actions(rows, Indices(space, names, rows))
        return cls(actions, spaces.Discrete(max(actions.values()) + 1) if space is None else space, invented)


def _words(rows: list[Row]) -> tuple[str, ...]:
    filled = [(row, whole_number(row.action[0], "action", row.line)) for row in rows]
    words = {plain_name(row.action[0]) for row, number in filled if number is None} - {*BLANKS}
    for row, number in filled:
        if words and number not in (None, UNKNOWN_ACTION):
            raise InputError(
                f"Line {row.line} has the action {row.action[0]}, and others have words; use one or the other, or "
                "list the names in order in `action_names`."
            )
    return tuple(sorted(words))


def _actions(rows: list[Row], reader: Indices) -> dict[int, int]:
    actions: dict[int, int] = {}
    lines: dict[int, int] = {}
    for row in rows:
        if (action := reader.read(row)) is None:
            continue
        code = count(re.sub(r"(?i)^code\s*", "", row.step), "code", row.line)  # As the report spells it.
        if actions.setdefault(code, int(action[0])) != action[0]:
            raise InputError(f"Lines {lines[code]} and {row.line} give code {code} different actions; keep one.")
        lines[code] = row.line
    if not actions:
        raise InputError("It names no code; fill in the action beside each, as in `0,left`.")
    return dict(sorted(actions.items()))
