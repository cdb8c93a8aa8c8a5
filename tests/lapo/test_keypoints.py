"""A hand that continuous actions turn, seen by a still camera."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from latent_actions import LAPO, Trajectories
from latent_actions.data import Episode
from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.lapo.dynamics.free_form.keypoints import KeypointModel
from latent_actions.lapo.model import learned_by
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, states_of
from latent_actions.lapo.settings import Settings
from latent_actions.spaces import action_spec
from latent_actions.training import Trainer

TURN = spaces.Box(-1, 1, (1,))


def hands(seed, episodes):
    rng, grid = np.random.default_rng(seed), np.arange(32) - 15.5
    actions = rng.uniform(-1, 1, (episodes, 10, 1)).astype(np.float32)
    angles = np.concatenate([rng.uniform(0, 2 * np.pi, (episodes, 1, 1)), 0.4 * actions], 1).cumsum(1)
    along = (grid[:, None] + 1j * grid) / np.exp(1j * angles[..., None])
    frames = (255 * np.exp(-(np.abs(along - along.real.clip(0, 12)) ** 2) / 2)).astype(np.uint8)[..., None]
    return Trajectories([Episode(*parts) for parts in zip(frames, actions, strict=True)], action_space=TURN)


@pytest.mark.learning
def test_a_few_labels_choose_keypoints_and_tell_the_turn_in_every_pose(training_seed, tmp_path):
    data, unseen = hands(0, 60), hands(1, 20)
    labelled = data.keep_labels(40)
    model = LAPO(seed=training_seed, device="cpu", action_steps=120, policy_steps=2, batch_size=16, network="cnn")
    model.learn_actions(data, labelled=labelled).learn_decoder(labelled, head="features", videos=data).save(tmp_path)
    loaded = LAPO.load(tmp_path, device="cpu")
    assert isinstance(learned_by(loaded).dynamics, KeypointModel)
    assert action_spec(TURN).score(loaded.infer_actions(unseen), unseen.actions) > 0.85


@pytest.mark.learning
def test_a_backbone_that_sharpens_logits_leaves_continuous_actions_as_they_are(training_seed):
    trainer, spec = Trainer(training_seed, torch.device("cpu")), action_spec(TURN)
    settings = Settings(network="cnn", policy_steps=60, batch_size=16)
    states = states_of(hands(0, 10), settings, trainer.device)
    shown = Demonstrations(states, states.rows, torch.full((len(states.rows), 1), 0.4), spec)
    outputs = behaviour_cloning(trainer, "policy", shown, settings).outputs(states, states.rows)
    assert spec.distribution(outputs).mode.mean().item() == pytest.approx(0.4, abs=0.1)
