"""Small models that really learn."""

import runpy

import numpy as np
import pytest

from benchmarks.mixtures import pictures
from latent_actions import EBVAE, Anchors
from latent_actions.identifiability.agreement import affine_r2, agreement, mcc, unaligned_r2

pytestmark = pytest.mark.learning

VARIANCES = {"a": [1.0, 1.0], "b": [4.0, 0.5], "c": [0.5, 4.0]}


def test_another_seed_gives_the_same_codes(mixture, encoder):
    codes = encoder.encode(mixture.observations)
    assert agreement(codes, mixture.learn(run=1).encode(mixture.observations)) > 0.97
    assert affine_r2(codes, mixture.codes) > 0.9


def test_another_sensor_gives_the_same_codes_without_paired_observations(mix, mixture, encoder):
    other = mix(sensor=1, seed=1).learn(run=1)
    assert agreement(encoder.encode(mixture.observations), other.encode(mix(sensor=1).observations)) > 0.9


def test_the_codes_are_in_the_fixed_gauge(mixture, encoder):
    codes = encoder.encode(mixture.observations)
    first, second, third = (codes[mixture.environments == label] for label in "abc")
    np.testing.assert_allclose([*first.mean(0), second.mean(0)[1]], 0, atol=0.03)
    assert second.mean(0)[0] > 1
    assert third.mean(0)[1] > 1
    np.testing.assert_allclose(np.mean([np.cov(c.T) for c in (first, second, third)], 0), np.eye(2), atol=0.08)


@pytest.mark.parametrize("prior", ["vae", "ivae"])
def test_the_baselines_learn_the_state_and_do_not_agree(prior, mixture):
    codes = [mixture.learn(run, prior=prior, steps=150).encode(mixture.observations) for run in range(3)]
    assert affine_r2(codes[0], mixture.codes) > 0.8
    assert agreement(*codes) < 0.5


@pytest.fixture(scope="module")
def anchored(mixture, means):
    return mixture.learn(anchors=Anchors.given(means))


def test_given_anchors_recover_the_truth_in_either_handedness(anchored, mixture, means):
    mirrored = mixture.learn(anchors=Anchors.given({label: (x, -y) for label, (x, y) in means.items()}))
    assert unaligned_r2(anchored.encode(mixture.observations), mixture.codes) > 0.9
    assert unaligned_r2(mirrored.encode(mixture.observations), mixture.codes * [1, -1]) > 0.9


def test_variances_identify_the_codes_up_to_sign(mix):
    mixture = mix(dict.fromkeys(VARIANCES, np.zeros(2)), VARIANCES)
    codes = mixture.learn(family="variances").encode(mixture.observations)
    assert mcc(codes, mixture.codes) > 0.93
    assert unaligned_r2(np.abs(codes), np.abs(mixture.codes)) > 0.7


def test_means_and_variances_fix_order_and_sign(mix):
    means = {"a": [0, 0], "b": [2, 0], "c": [0.5, 0], "d": [0, 2], "e": [0, 0.5]}
    mixture = mix(means, {"a": [1, 1], "b": [1, 1], "c": [0.25, 1], "d": [1, 1], "e": [1, 0.25]})
    assert unaligned_r2(mixture.learn(family="both", steps=600).encode(mixture.observations), mixture.codes) > 0.9


def test_a_flow_and_a_free_environment_leave_the_base_code_identified(mix, means, mixture, encoder):
    wider = mix(means | {"d": [-1.0, 1.0]}, dict.fromkeys(means, (1, 1)) | {"d": [0.1, 2.0]})
    flowing = wider.learn(run=1, flow_layers=2)
    assert flowing.anchor_environments == ("a", "b", "c")
    assert agreement(flowing.encode(mixture.observations), encoder.encode(mixture.observations)) > 0.9
    assert np.abs(flowing.decode(flowing.encode(wider.observations)) - wider.observations).mean() < 0.12
    spread = flowing.encode(flowing.sample("d", 1000, noise=False)).std(0)
    np.testing.assert_allclose(spread, flowing.encode(wider.observations[-1000:]).std(0), atol=0.2)


def test_later_environments_pin_down_what_the_anchors_hardly_span(mix):
    means = {"a": [0, 0], "b": [2.5, 0], "c": [-2, 0.4], "d": [0, 2.5]}
    one, other = mix(means), mix(means, sensor=1, seed=1)
    encoder = one.learn()
    assert encoder.separation.min() > 1
    codes = other.learn(run=1).encode(mix(means, sensor=1).observations)
    assert agreement(encoder.encode(one.observations), codes) > 0.9


def test_the_printed_prior_step_collapses_the_prior(anchored, mixture, means):
    def spread(encoder):
        return encoder.sample("a", 500, noise=False).std(0).mean() / mixture.observations[:1000].std(0).mean()

    assert spread(mixture.learn(anchors=Anchors.given(means), prior_step="printed", steps=600)) < 0.75
    assert spread(anchored) > 0.75


def test_environments_that_are_too_alike_draw_a_warning(mix, encoder):
    assert encoder.separation.min() > 1
    with pytest.warns(UserWarning, match="too alike to pin down 1 of 2 directions") as caught:
        mix({0: [0, 0], 1: [2, 0], 2: [-2, 0]}).learn()
    assert "contextlib" not in caught[-1].filename


@pytest.mark.filterwarnings("ignore:The environments are too alike")  # So brief a run misses the colour.
def test_positions_are_learned_from_images(training_seed):
    problem = pictures(500)
    encoder = EBVAE(3, seed=training_seed, steps=250, width=64, restarts=1, device="cpu")
    codes = encoder.learn(problem.training.observations, problem.training.environments).encode(
        problem.test.observations
    )
    assert affine_r2(codes, problem.test.codes[:, :2]) > 0.8
    assert encoder.decode(codes[:2]).shape == encoder.sample(0, 2).shape == (2, 32, 32, 3)
    assert encoder.decode(codes[0]).dtype == np.uint8


def test_the_example_agent_outlives_its_sensor(checkout, training_seed):
    main = runpy.run_path(str(checkout / "examples" / "swap_encoder.py"))["main"]
    random, old, new = main(seed=training_seed).values()
    assert old > random + 8
    assert new - random > 0.85 * (old - random)
