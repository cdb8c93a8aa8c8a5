"""What the cells of a label file say: counts, and actions of every kind."""

import io
import re
from collections.abc import Iterable, Sequence

import numpy as np
from gymnasium import spaces

from latent_actions.data.readers.folders import folded
from latent_actions.data.readers.label_rows import LabelRows, Row
from latent_actions.data.readers.text import BLANKS, NUMBER, TRUTHS, require_decimal_commas
from latent_actions.errors import InputError
from latent_actions.spaces import ActionSpec, action_spec
from latent_actions.spaces.columns import UNKNOWN_ACTION
from latent_actions.spaces.discrete import FromZero

MOST_ACTIONS = 2**16


def whole_number(cell: str, column: str, line: int, *, grouped: bool = False) -> int | None:
    """Spreadsheets write 3 as 3.0 or 3,00, and 12000 as 12 000 or 1.2E+04. None if `cell` is no number at all.

    12,000 is read only if the column is known to be `grouped` in thousands, since it may be 12 to three decimals.
    """
    text = _unmarked(cell)
    if not grouped and re.fullmatch(r"[1-9]\d{0,2}[.,]000", text):
        raise InputError(f"Line {line} has the {column} {cell!r}, which may be units or thousands; write it plainly.")
    if re.fullmatch(r"[1-9]\d{0,2}([ ,.'’_])\d{3}(\1\d{3})*", text):
        text = re.sub(r"\D", "", text)
    if not re.fullmatch(NUMBER, text):
        return None
    if not (value := float(text.replace(",", "."))).is_integer() or abs(value) > 2**53:
        cure = " For continuous actions, name the column action_0." * (column == "action")
        raise InputError(f"Line {line} has the {column} {cell!r}; give a whole number, counted from zero.{cure}")
    return int(value)


def count(cell: str, column: str, line: int, grouped: bool = False) -> int:
    if (number := whole_number(cell, column, line, grouped=grouped)) is None or number < 0:
        raise InputError(f"Line {line} has the {column} {cell!r}; give a whole number, counted from zero.")
    return number


def action_reader(rows: LabelRows, space: spaces.Space | None, names: Sequence[str]) -> "Indices | Vectors":
    heading = rows.heading
    shape = None if space is None else action_spec(space).shape
    if shape is not None and len(heading.actions) != (wanted := shape[0] if shape else 1):
        columns = "one, named action" if wanted == 1 else f"the columns action_0 to action_{wanted - 1}"
        raise InputError(f"It has {len(heading.actions)} column(s) of actions, and they are {space}; give {columns}.")
    return Vectors(space) if (heading.vector if shape is None else shape) else Indices(space, names, rows)


class Indices:
    """Actions that are one number or name each."""

    def __init__(self, space: spaces.Space | None, names: Sequence[str], rows: Iterable[Row]) -> None:
        self.space, self.from_zero = space, FromZero()
        if getattr(space, "start", 0):
            numbers = (whole_number(row.action[0], "action", row.line) for row in rows)
            self.from_zero([number for number in numbers if number is not None], space)
        self.size = MOST_ACTIONS if space is None else action_spec(space).size
        self.names = {plain_name(name): index for index, name in enumerate(names)}
        if len(self.names) < len(names):
            raise InputError(f"The action names {', '.join(names)} repeat one; give each once.")

    def read(self, row: Row) -> list[float] | None:
        """None if the action is unknown."""
        (cell,) = row.action
        number = self.names.get(plain_name(cell))
        if number is None and cell.casefold() in BLANKS:
            return None
        if number is None and (number := whole_number(cell, "action", row.line)) is None:
            cure = f"use one of {', '.join(self.names)}" if self.names else "list the names in order in `action_names`"
            raise InputError(f"Line {row.line} has the action {cell!r}; {cure}.")
        if plain_name(cell) not in self.names:
            (number,) = self.from_zero([number], self.space)
        if number < UNKNOWN_ACTION:
            raise InputError(f"Line {row.line} has the action {number}; count actions from zero.")
        if number >= self.size:
            raise InputError(f"Line {row.line} has the action {number}; give one from 0 to {self.size - 1}.")
        return None if number == UNKNOWN_ACTION else [number]

    def stored(self, values: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """What `read` gave on those `lines`, as an episode holds it."""
        return values[:, 0].astype(np.int64)


class Vectors:
    """Actions of several numbers. Without a space they are continuous if any is written with a fraction."""

    def __init__(self, space: spaces.Space | None) -> None:
        self.spec = None if space is None else action_spec(space)
        self._fractions = False
        self._written = io.StringIO()

    def read(self, row: Row) -> list[float] | None:
        blanks = [cell.casefold() in BLANKS for cell in row.action]
        if any(blanks) and not all(blanks):
            raise InputError(f"Line {row.line} has no action_{blanks.index(True)}; fill in all parts, or none.")
        return None if all(blanks) else [self._number(cell, row.line) for cell in row.action]

    def stored(self, values: np.ndarray, lines: np.ndarray) -> np.ndarray:
        require_decimal_commas(self._written.getvalue())
        continuous = self._fractions if self.spec is None else self.spec.continuous
        if not continuous:
            values = FromZero()(values, self.spec and self.spec.space)
            wrong = ((values < 0) | (values % 1 != 0) | (values >= MOST_ACTIONS)).any(1)
            # Only a space says that a row of -1 is unknown, and not a continuous action.
            wrong &= ~(values == UNKNOWN_ACTION).all(1) | (self.spec is None)
            for index in np.flatnonzero(wrong)[:1]:
                cure = ", or decimal points if they are continuous" * (self.spec is None)
                shown = ", ".join(f"{value:g}" for value in values[index])
                raise InputError(f"Line {lines[index]} has the action {shown}; give indices counted from zero{cure}.")
        actions = values.astype(np.float32 if continuous else np.int64)
        if self.spec is not None and (fault := _fault(self.spec, actions)):
            first = next(line for line, action in zip(lines, actions, strict=True) if _fault(self.spec, action[None]))
            raise InputError(f"Line {first}: {fault}")
        return actions

    def _number(self, cell: str, line: int) -> float:
        text = TRUTHS.get(cell.casefold()) or _unmarked(cell)
        if not re.fullmatch(NUMBER, text) or abs(value := float(text.replace(",", "."))) > 2**53:
            raise InputError(f"Line {line} has the action {cell!r}; give a plain number, such as 2 or -0.25.")
        self._written.write(f"{text} ")
        self._fractions = self._fractions or not text.lstrip("+-").isdecimal()
        return value


def _fault(spec: ActionSpec, actions: np.ndarray) -> InputError | None:
    try:
        spec.require_within(actions)
    except InputError as error:
        return error
    return None


def _unmarked(cell: str) -> str:
    return cell.lstrip("'").replace("−", "-")


def plain_name(name: str) -> str:
    return " ".join(folded(name).replace("_", " ").split())
