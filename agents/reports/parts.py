"""A part of a page that cannot be drawn says why, and leaves the others standing."""

import warnings
from collections.abc import Callable
from typing import Any

from latent_actions.agents.reports.markup import Html, tag
from latent_actions.agents.reports.subject import Missing
from latent_actions.errors import InputError
from latent_actions.runtime.trust import UntrustedError


class Undrawn(UserWarning):
    """Something that should be on the page is not."""


def or_why_not(draw: Callable[..., Html], *arguments: Any) -> Html:
    try:
        return draw(*arguments)
    except Missing as absence:
        return tag("p.missing", str(absence))
    except UntrustedError as refusal:
        warnings.warn(f"A part of the report is left out: {refusal}", Undrawn, stacklevel=1)
        return tag("p.missing", str(refusal))
    except Exception as error:  # A user's environment, or a damaged file, can raise anything.
        warnings.warn(f"A part of the report could not be drawn: {cause(error)}", Undrawn, stacklevel=1)
        return tag("p.missing.failed", f"This could not be drawn: {cause(error)}")


def cause(error: Exception) -> str:
    words = " ".join(str(error).split())[:400].rstrip(".")
    return f"{words}." if isinstance(error, InputError | Missing) else f"{type(error).__name__}: {words}."
