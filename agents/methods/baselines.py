"""What LAPO has to beat, with the same networks and the same training code."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from latent_actions.data import Trajectories
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.data.trajectories import labels_of, require_discrete
from latent_actions.envs import collect
from latent_actions.lapo.actor import Actor, cloned
from latent_actions.lapo.dynamics.base import ActionModel
from latent_actions.lapo.dynamics.selection import learn_actions
from latent_actions.lapo.model import FEWEST_TRANSITIONS, learnable_parts
from latent_actions.lapo.policies import behaviour_cloning as cloning
from latent_actions.lapo.policies.base import Predictor, fit_predictor, network_of
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer

SCRATCH_STEPS = 1024
"""The random steps from which a policy without pretraining takes the scale of its inputs."""


def supervised(
    trainer: Trainer,
    labelled: Trajectories,
    action_space: spaces.Space | None,
    settings: Settings,
    *,
    inverse: bool = False,
) -> tuple[Predictor, spaces.Discrete]:
    """Predict the known actions from the state or, as an `inverse` model, from the transition."""
    frames, rows, targets, space = _examples(labelled, action_space, settings, trainer)
    predictor = fit_predictor(
        trainer,
        "inverse model" if inverse else "cloning",
        frames,
        rows,
        targets,
        int(space.n),
        steps=settings.policy_steps,
        sees_future=inverse,
        network=network_of(settings),
    )
    return predictor, space


def player_finder(trainer: Trainer, videos: Trajectories, settings: Settings) -> ActionModel | None:
    """Stage 1, where the policy's network needs it. A baseline takes the player's place from it, and no action."""
    preprocessing = _preprocessing(videos, settings)
    if not cloning.needs_player(preprocessing, settings) or len(videos) < FEWEST_TRANSITIONS:
        return None
    return learn_actions(trainer, learnable_parts(videos, settings, trainer.seed), preprocessing, settings)


def clone(
    trainer: Trainer,
    labelled: Trajectories,
    action_space: spaces.Space | None,
    settings: Settings,
    finder: ActionModel | None,
) -> Actor:
    """Behaviour cloning on the known actions."""
    frames, rows, targets, space = _examples(labelled, action_space, settings, trainer)
    policy = cloning.clone(trainer, "cloning", frames, rows, targets, int(space.n), settings, finder)
    return cloned(policy, frames.preprocessing, space)


def clone_through_inverse_model(
    trainer: Trainer,
    videos: Trajectories,
    labelled: Trajectories,
    action_space: spaces.Space | None,
    settings: Settings,
    finder: ActionModel | None,
) -> Actor:
    """Train an inverse model on the labels, label all the recordings with it, and clone those labels."""
    inverse_model, space = supervised(trainer, labelled, action_space, settings, inverse=True)
    frames = _frames(videos, settings, trainer)
    guesses = inverse_model.outputs(frames, frames.rows).argmax(1)
    policy = cloning.clone(trainer, "cloning", frames, frames.rows, guesses, int(space.n), settings, finder)
    return cloned(policy, frames.preprocessing, space)


def untrained(trainer: Trainer, env: gym.Env, settings: Settings) -> Actor:
    """A nearly uniform policy, for PPO from scratch."""
    frames = _frames(collect(env, SCRATCH_STEPS, epsilon=1, seed=trainer.seed), settings, trainer)
    space = require_discrete(env.action_space)
    with trainer.seeded("untrained"), torch.no_grad():
        policy = Predictor(frames.preprocessing, int(space.n), network=network_of(settings)).to(trainer.device)
        policy.trunk.fit(frames.past(frames.rows))
        for _ in range(50):  # Settles any batch statistics.
            policy(frames.past(torch.randint(SCRATCH_STEPS, (64,)).numpy()))
        for parameter in policy.head.parameters():
            parameter.mul_(0.01)
    return cloned(policy, frames.preprocessing, space)


def _examples(
    labelled: Trajectories, action_space: spaces.Space | None, settings: Settings, trainer: Trainer
) -> tuple[Frames, np.ndarray, torch.Tensor, spaces.Discrete]:
    """The frames, the rows of them whose action is known, those actions, and their space."""
    rows, actions, space = labels_of(labelled, action_space)
    return _frames(labelled, settings, trainer), rows, torch.as_tensor(actions, device=trainer.device), space


def _preprocessing(data: Trajectories, settings: Settings) -> Preprocessing:
    return Preprocessing.for_observations(data.observation_shape, settings.history, data.capture)


def _frames(data: Trajectories, settings: Settings, trainer: Trainer) -> Frames:
    return Frames(data, _preprocessing(data, settings), trainer.device, settings.future)
