"""Stage 1: an inverse dynamics model q(â | x, x′) and a forward dynamics model g(x, â)."""

from typing import TYPE_CHECKING

from latent_actions.registry import Registry

if TYPE_CHECKING:
    from latent_actions.lapo.dynamics.base import LatentActionModel

DYNAMICS: Registry[type["LatentActionModel"]] = Registry(
    "dynamics model",
    {
        "mixture": f"{__name__}.mixture.model:MixtureModel",
        "sprite": f"{__name__}.sprite.model:SpriteModel",
        "patches": f"{__name__}.changes:PatchesModel",
        "symbols": f"{__name__}.changes:SymbolsModel",
        "layers": f"{__name__}.layers:LayersModel",
        "free-form": f"{__name__}.free_form.model:FreeFormModel",
        "vq": f"{__name__}.free_form.vq_vae:VQVAEModel",
        "continuous": f"{__name__}.free_form.continuous:ContinuousModel",
        "joint": f"{__name__}.free_form.joint:JointModel",
        "keypoints": f"{__name__}.free_form.keypoints:KeypointModel",
        "published": f"{__name__}.free_form.published:PublishedModel",
    },
    reserved=("auto",),
)
