"""The one training loop. Models supply losses."""

from latent_actions.training.devices import resolve_device
from latent_actions.training.schedules import Schedule
from latent_actions.training.trainer import Trainer

__all__ = ["Schedule", "Trainer", "resolve_device"]
