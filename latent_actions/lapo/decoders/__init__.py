"""Decoders, which tell the real action behind a transition."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from latent_actions.errors import InputError
from latent_actions.registry import Registry

if TYPE_CHECKING:
    from latent_actions.lapo.decoders.base import Decoder

DECODERS: Registry[type["Decoder"]] = Registry(
    "decoder",
    {
        "table": f"{__name__}.table:TableDecoder",
        "mlp": f"{__name__}.mlp:MlpDecoder",
        "state": f"{__name__}.mlp:StateDecoder",
        "features": f"{__name__}.gaussian_process:GaussianProcessDecoder",
        "classifier": f"{__name__}.perceptron:ClassifierDecoder",
        "network": f"{__name__}.perceptron:RegressionDecoder",
        "linear": f"{__name__}.linear:LinearDecoder",
        "joint": f"{__name__}.joint:JointDecoder",
        "inverse": f"{__name__}.inverse:InverseDecoder",
    },
    reserved=("auto", "code"),
)
Head = str | type["Decoder"] | Sequence[str | type["Decoder"]]
"""One decoder, or several to cross-validate: in a list, or as names with commas between them."""


def head_name(head: Head) -> str:
    """The form that is stored. It imports the modules that are named, so it is only for what the user gave."""
    parts = head.split(",") if isinstance(head, str) else head if isinstance(head, Sequence) else [head]
    names = [DECODERS.name_of(part.strip() if isinstance(part, str) else part) for part in parts]
    if not names:
        raise InputError("The list of decoders is empty; give 'auto', or at least one decoder.")
    for name in names:
        DECODERS.load(name)
    return ",".join(dict.fromkeys(names))
