"""Stage 3: from latent actions to real ones."""

from typing import TYPE_CHECKING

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
        "kernel": f"{__name__}.regression:KernelDecoder",
        "network": f"{__name__}.regression:NetworkDecoder",
        "classifier": f"{__name__}.classifier:ClassifierDecoder",
    },
    reserved=("auto", "code"),
)
