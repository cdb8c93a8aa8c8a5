"""Encoders of drawn states, and what an agent bears of a swap."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from latent_actions import EBVAE
from latent_actions.agents.encoders.shifted import Shifted
from latent_actions.ebvae import tilted
from latent_actions.ebvae.gauge import Moments, fixed_gauge
from latent_actions.ebvae.tolerance import tolerance
from latent_actions.envs import collect
from latent_actions.identifiability.agreement import affine_r2
from latent_actions.training import Schedule

ENV = "LatentActions/PointMassPixels-v0"


def through(camera):
    episodes = collect(ENV, 200, shift="starts", epsilon=1, seed=9, env_kwargs={"camera": camera}).episodes
    return [np.stack([getattr(one, name)[-1] for one in episodes]) for name in ("observations", "hidden_states")]


@pytest.fixture(scope="module")
def encoders(training_seed):
    found = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tilted, "MASKS", Schedule(300, 24, 1e-2))
        patch.setattr(tilted, "LARGE_BATCHES", Schedule(200, 256, 2e-2, 0.3))
        patch.setattr(tilted, "IMAGES", Schedule(1, 4, 1e-3))
        for camera in (0, 1):
            data = Shifted(ENV, {"camera": camera}, transitions=4400).record(camera)[0]
            encoder = EBVAE(4, history=1, seed=training_seed + camera, device="cpu")
            found.append(encoder.learn(data.without_actions(), like=found[0] if found else None))
    return found


@pytest.mark.learning
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_small_objects_are_found_among_moving_distractors_and_outlive_the_camera(encoders, tmp_path):
    (seen, states), moved = through(0), through(1)[0]
    assert affine_r2(encoders[0].encode(seen), states) > 0.85
    encoders[1].save(tmp_path)
    assert encoders[0].agreement(EBVAE.load(tmp_path, device="cpu"), seen, moved).mean() > 0.8


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_swap_is_unsafe_only_for_an_agent_that_cannot_bear_it(encoders):
    old, new = encoders

    def needed(sensitivity):
        return tolerance(old.learned, lambda matrix, shift, _: 1 - sensitivity * np.square(shift).mean())

    robust, touchy = needed(0.1), needed(300)
    assert robust < 0.7 and touchy > 0.99 and needed(1e9) == 1
    assert old.swap_risks(new, robust) == []
    assert "the agent loses a fifth of its return" in old.swap_risks(new, touchy)[0]


def test_another_camera_shows_the_same_episode_otherwise():
    (seen, states), (moved, same) = through(0), through(1)
    assert np.array_equal(states, same) and (seen != moved).any((1, 2, 3)).all()
    frame, info = gym.make(ENV, distractors=0).reset(seed=1)
    row, column = np.unravel_index(frame[..., 2].argmax(), frame.shape[:2])
    np.testing.assert_allclose([column - 31.5, 31.5 - row], 6.4 * info["hidden_state"][:2], atol=0.6)


def test_anchors_that_nearly_line_up_do_not_decide_the_axes():
    means = np.array([[0, 0, 0], [4, 0, 0], [8, 0.1, 0], [0, 5, 0], [0, 0, 5]], float)
    moved = means.copy()
    moved[2] = 8, 0, 0.1
    first, second = (fixed_gauge(Moments(one, np.eye(3)[None]), "means")[0] for one in (means, moved))
    np.testing.assert_allclose(first, second, atol=0.02)


def test_a_stored_encoder_that_reads_spatial_frequencies_gives_the_codes_that_it_did():
    frames = np.random.default_rng(0).integers(256, size=(2, 16, 16, 1), dtype=np.uint8)
    codes = EBVAE.load(Path(__file__).parents[1] / "fixtures" / "encoder_cosines_v1", device="cpu").encode(frames)
    np.testing.assert_allclose(codes, [[-1.6265, -0.6547], [0.711, 0.9092]], atol=1e-3)
