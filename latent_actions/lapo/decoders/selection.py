"""Which decoders a `head` stands for."""

from collections.abc import Mapping

from latent_actions.errors import InputError
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.ensemble import Choice
from latent_actions.lapo.decoders.features import Source
from latent_actions.spaces import ActionSpec

AUTO = ("table", "features", "classifier", "network", "linear", "joint", "inverse")
"""What "auto" tries, in this order."""
FEWEST_LABELS = 24
"""Fewer cannot tell decoders apart."""


def sigma_for(head: str, codes: bool, spec: ActionSpec | None, labels: int | None) -> type[Decoder] | None:
    """The σ through which the latent policy is to act, or None if the recordings are to be labelled and cloned.

    It also refuses a `head` that cannot work.

    Args:
        codes: Whether the latent actions are categorical.
        labels: How many there are, or None if the agent will take as many steps as it needs.
    """
    if head == "auto":
        too_few = labels is not None and labels < FEWEST_LABELS
        return DECODERS["table"] if too_few and codes and spec and spec.categorical else None
    named = {name: _named(name, codes) for name in head.split(",") if name != "auto"}
    for name, kind in named.items():
        if kind.needs_codes and not codes:
            raise InputError(f"The {name} decoder needs a categorical latent; use the decoder 'auto'.")
        if kind.conditions_on == "state" and "," in head:
            raise InputError(f"The {name} decoder reads the latent policy's features; give it alone, not in a list.")
    return None if "," in head or named[head].conditions_on == "transition" else named[head]


def choices_for(head: str, sources: Mapping[str, Source], spec: ActionSpec, labels: int) -> list[Choice]:
    """Each decoder on each source that it suits. Those that are named come first, so that they are always tried."""

    def on_sources(kind: type[Decoder]) -> list[Choice]:
        return [Choice(kind, name) for name, source in sources.items() if kind.suits(source, spec)]

    found, codes = [], getattr(next(iter(sources.values())), "categorical", False)
    for name in (name for name in head.split(",") if name != "auto"):
        if not (suited := on_sources(_named(name, codes))):
            raise InputError(f"The {name} decoder does not suit {spec.space} or these observations; use 'auto'.")
        found += suited
    if "auto" in head.split(","):
        every = (choice for name in AUTO for choice in on_sources(DECODERS[name]))
        found += [choice for choice in every if choice.kind.is_promising(sources[choice.source], labels)]
    return list(dict.fromkeys(found))


def _named(name: str, codes: bool) -> type[Decoder]:
    return DECODERS[("table" if codes else "mlp") if name == "code" else name]
