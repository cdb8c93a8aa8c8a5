"""A model's scores, and the two supervised figures that stand beside them."""

import numpy as np
import torch

from benchmarks.harness import Row
from latent_actions import LAPO, Trajectories
from latent_actions.agents.methods import METHODS
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.identifiability.labelled import explored_in, scored_codes
from latent_actions.identifiability.scores import Scores, accuracies
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, states_of
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer


def scores_of(model: LAPO, test: Trajectories) -> Scores:
    return scored_codes(model.require_dynamics("scoring"), test, np.arange(len(test)))[1]


def baseline(method: str, model: LAPO, data: Trajectories, labelled: Trajectories) -> Actor:
    """With `model`'s settings, and its stage 1 if it has one and the backbone builds on that."""
    return METHODS[method](model, data.without_actions(), labelled, data.action_space, lambda steps: None, None).learn()


def supervised(trainer: Trainer, labels: Labels, settings: Settings, *, inverse: bool = False) -> Policy:
    """The policy's own network, on the state or, as an `inverse` dynamics model, on the transition."""
    shown = Demonstrations(states_of(labels.data, settings, trainer.device), labels.rows, labels.actions, labels.spec)
    return behaviour_cloning(trainer, "inverse model" if inverse else "cloning", shown, settings, inverse=inverse)


def ceilings(training: Trajectories, test: Trajectories, device: str, steps: int | None = None) -> Row:
    """The accuracy of a state-only predictor and of an inverse model, both given every label."""
    trainer, row = Trainer(0, torch.device(device)), {}
    frames = Frames(test, Preprocessing.for_observations(test.observation_shape), trainer.device)
    for name, inverse in (("state_only", False), ("supervised", True)):
        predictor = supervised(
            trainer, Labels.of(training, None, trainer.device), Settings(policy_steps=steps), inverse=inverse
        )
        guesses = predictor.outputs(frames, frames.rows).argmax(1).cpu().numpy()
        row[name], row[f"{name}_when_random"] = accuracies(guesses, test.actions, explored_in(test, frames.rows))
    return row
