"""The one training loop. Models supply losses."""

from latent_actions.training.devices import resolve_device
from latent_actions.training.trainer import Schedule, Trainer

__all__ = ["Schedule", "Trainer", "resolve_device"]
