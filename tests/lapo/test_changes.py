"""Stage 1 where there is no small player to find."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from latent_actions import LAPO, Trajectories
from latent_actions.lapo.model import learned_by

pytestmark = pytest.mark.learning
BRIEF = {"restarts": 2, "action_steps": 40, "batch_size": 4, "device": "cpu"}


def table_accuracy(model, data):
    counts = np.zeros((model.settings.n_codes, data.actions.max() + 1))
    np.add.at(counts, (model.label(data), data.actions), 1)
    return counts.max(1).sum() / counts.sum()


def walk(frame, moves, seed, size):
    rng = np.random.default_rng(seed)
    actions = rng.integers(len(moves), size=(8, 100))
    places = np.pad(np.take(moves, actions), ((0, 0), (1, 0))).cumsum(1) + rng.integers(size, size=(8, 1))
    return Trajectories.from_episodes([np.stack([frame(x % size) for x in row]) for row in places], list(actions))


def turning(seed):
    """A first-person view of a round room."""
    walls = gaussian_filter(np.random.default_rng(0).normal(size=(32, 128)), 1.5, mode="wrap")
    walls = (128 + 200 * walls).clip(0, 255).astype(np.uint8)
    return walk(lambda x: np.roll(walls, x, 1)[:, :32, None], [0, 4, -4], seed, 128)


def paddle(seed):
    """It is half as wide as the frame."""
    frame = np.zeros((32, 32, 1), np.uint8)
    frame[26:29, :16] = 200
    return walk(lambda x: np.roll(frame, x, 1), [0, 3, -3], seed, 32)


@pytest.mark.parametrize("scene", [turning, paddle])
def test_patches_find_the_actions_without_a_player(scene, training_seed):
    model = LAPO(seed=training_seed, dynamics="patches", **BRIEF).learn_actions(scene(0))
    assert table_accuracy(model, scene(1)) > 0.9


def test_held_out_fit_ranks_the_models_and_both_are_stored(training_seed, tmp_path):
    data = turning(0)
    model = LAPO(seed=training_seed, **BRIEF | {"action_steps": 10}).learn_actions(data)
    assert set(learned_by(model).errors_removed) == {"sprite", "patches"}
    model.save(tmp_path)
    loaded = LAPO.load(tmp_path)
    assert learned_by(loaded).errors_removed == learned_by(model).errors_removed and len(learned_by(loaded).models) == 2
    assert np.array_equal(loaded.label(data), model.label(data))
