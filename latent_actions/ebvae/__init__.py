"""State encoders that come out the same every time they are trained."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latent_actions.ebvae.wrappers import EncodeObservation, VectorEncodeObservation

__all__ = ["EncodeObservation", "VectorEncodeObservation"]


def __getattr__(name: str) -> Any:
    """Resolved on first use, so that the command line can read the settings without loading torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.wrappers"), name)
