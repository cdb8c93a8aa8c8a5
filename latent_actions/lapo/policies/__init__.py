"""Stage 2: policy backbones, and behaviour cloning."""

from typing import TYPE_CHECKING

from latent_actions.registry import Registry

if TYPE_CHECKING:
    from latent_actions.lapo.policies.base import Backbone

BACKBONES: Registry[type["Backbone"]] = Registry(
    "policy network",
    {
        "mlp": f"{__name__}.backbones:MlpBackbone",
        "chunks": f"{__name__}.chunks:ChunkBackbone",
        "centred": f"{__name__}.backbones:CentredBackbone",
        "cnn": f"{__name__}.backbones:ConvolutionalBackbone",
        "pooled": f"{__name__}.backbones:PooledBackbone",
        "impala": f"{__name__}.backbones:ImpalaBackbone",
        "published": f"{__name__}.backbones:PublishedBackbone",
        "player": f"{__name__}.player.backbone:PlayerBackbone",
        "deep-player": f"{__name__}.player.deep:DeepPlayerBackbone",
    },
    reserved=("auto",),
)
