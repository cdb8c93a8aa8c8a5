"""The plain inverse dynamics model: supervised, and what anything else has to beat."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.policies import BACKBONES
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import FEWEST_STEPS, behaviour_cloning
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer

STEPS_FOR_ONE_LABEL = 40
"""On images, the steps grow with the square root of the labels."""


def fit_inverse(trainer: Trainer, name: str, labels: Labels, seen: Preprocessing, settings: Settings) -> Policy:
    """On images it also sees the frame before and the frame after, as an action may show partly a step late."""
    history, future = settings.history or 1, settings.future
    if seen.image_size is not None and settings.network == "auto" and settings.preset != "published":
        steps = int(
            np.clip(STEPS_FOR_ONE_LABEL * len(labels.rows) ** 0.5, FEWEST_STEPS, BACKBONES["pooled"].schedule.steps)
        )
        settings = replace(settings, network="pooled", policy_steps=settings.policy_steps or steps)
        history, future = max(history, 2), max(future, min(2, max(map(len, labels.data.episodes))))
    frames = Frames(labels.data, replace(seen, history=history), trainer.device, future)
    shown = Demonstrations(frames, labels.rows, labels.actions, labels.spec)
    return behaviour_cloning(trainer, name, shown, settings, inverse=True)


def inverse_outputs(network: Policy, data: Trajectories, rows: np.ndarray) -> Tensor:
    return network.outputs(Frames(data, network.preprocessing, network.head.weight.device, network.future), rows)
