"""State encoders that come out the same every time they are trained."""

from typing import TYPE_CHECKING

from latent_actions.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from latent_actions.ebvae.wrappers import EncodeObservation, VectorEncodeObservation

__all__ = ["EncodeObservation", "VectorEncodeObservation"]

__getattr__, __dir__ = lazy_exports(__name__, dict.fromkeys(__all__, "wrappers"))
