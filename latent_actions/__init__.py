"""Learn to act from recordings that have no action labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latent_actions.data import Episode, Trajectories
    from latent_actions.ebvae.anchors import Anchors
    from latent_actions.ebvae.model import EBVAE
    from latent_actions.errors import InputError
    from latent_actions.identifiability.diagnosis import diagnose
    from latent_actions.lapo.model import LAPO

__version__ = "0.1.0"
__all__ = ["EBVAE", "LAPO", "Anchors", "Episode", "InputError", "Trajectories", "diagnose"]

# Resolved on first use, so that `--help` and the environments never load torch.
_HOMES = {
    "Anchors": "ebvae.anchors",
    "EBVAE": "ebvae.model",
    "Episode": "data",
    "InputError": "errors",
    "LAPO": "lapo.model",
    "Trajectories": "data",
    "diagnose": "identifiability.diagnosis",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
