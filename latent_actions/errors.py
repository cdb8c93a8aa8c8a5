"""The one exception that means "the input is at fault, and the message says how to mend it"."""


class InputError(ValueError):
    """Bad input. The message is one sentence that names the cause and the cure."""


def require_at_least(minimum: float, **values: float | None) -> None:
    """Refuse any named value below `minimum`; None means that it was left out."""
    for name, value in values.items():
        if value is not None and not value >= minimum:
            raise InputError(f"{name} is {value}; give a value of at least {minimum}.")
