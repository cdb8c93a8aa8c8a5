"""Learn to act from recordings that have no action labels."""

from typing import TYPE_CHECKING

from latent_actions.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from latent_actions.data import Episode, Trajectories
    from latent_actions.ebvae.anchors import Anchors
    from latent_actions.ebvae.model import EBVAE
    from latent_actions.errors import InputError
    from latent_actions.identifiability.diagnosis import diagnose
    from latent_actions.lapo.model import LAPO

__version__ = "0.1.0"
__all__ = ["EBVAE", "LAPO", "Anchors", "Episode", "InputError", "Trajectories", "diagnose"]

_HOMES = {
    "Anchors": "ebvae.anchors",
    "EBVAE": "ebvae.model",
    "Episode": "data",
    "InputError": "errors",
    "LAPO": "lapo.model",
    "Trajectories": "data",
    "diagnose": "identifiability.diagnosis",
}
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
