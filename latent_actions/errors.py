"""The one exception that means "the input is at fault, and the message says how to mend it"."""

import math
from dataclasses import fields
from typing import Any, Literal, get_args, get_origin


class InputError(ValueError):
    """Bad input. The message is one sentence that names the cause and the cure."""


def require_at_least(minimum: float, **values: float | None) -> None:
    """Refuse any named value below `minimum`; None means that it was left out."""
    for name, value in values.items():
        if value is not None and not value >= minimum:
            raise InputError(f"{name} is {value}; give a value of at least {minimum}.")


def require_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} is {value}; give a positive number.")


def require_choices(settings: Any) -> None:
    """Refuse any `Literal` field of a dataclass that holds something else."""
    for field in fields(settings):
        value, choices = getattr(settings, field.name), get_args(field.type)
        if get_origin(field.type) is Literal and value not in choices:
            raise InputError(f"{field.name} is {value!r}; use one of {choices}.")
