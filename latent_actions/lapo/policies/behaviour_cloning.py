"""Cloning with the network that the settings call for. Stages 2 and 3 and the baselines all come through here."""

import numpy as np
from torch import Tensor

from latent_actions.data.preprocessing import Preprocessing
from latent_actions.lapo.dynamics.base import ActionModel
from latent_actions.lapo.dynamics.selection import model_name
from latent_actions.lapo.dynamics.sprite.model import SpriteModel
from latent_actions.lapo.policies.base import Predictor, fit_predictor, network_of
from latent_actions.lapo.policies.player.fitting import fit_player_policy
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer


def needs_player(preprocessing: Preprocessing, settings: Settings) -> bool:
    """Whether the policy looks out from the player, whom stage 1 must then have found."""
    images = preprocessing.image_size is not None
    return images and settings.network == "auto" and model_name(preprocessing, settings) == "sprite"


def clone(
    trainer: Trainer,
    name: str,
    frames: Frames,
    rows: np.ndarray,
    targets: Tensor,
    n_outputs: int,
    settings: Settings,
    model: ActionModel | None,
    *,
    places: Tensor | None = None,
    start: Predictor | None = None,
) -> Predictor:
    """A policy that gives `targets` in these `rows`. `model` is stage 1's, and `places` where it saw the player."""
    steps, network = settings.policy_steps, start.network if start else network_of(settings)
    from_player = start.network == "player" if start else settings.network == "auto"
    if from_player and isinstance(model, SpriteModel):
        return fit_player_policy(
            trainer, name, frames, rows, targets, n_outputs, model.networks, places=places, steps=steps, start=start
        )
    return fit_predictor(trainer, name, frames, rows, targets, n_outputs, steps=steps, network=network, start=start)
