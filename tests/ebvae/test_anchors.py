from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from latent_actions import Anchors, InputError
from latent_actions.ebvae.anchors import in_order
from latent_actions.ebvae.gauge import Moments, fixed_gauge, onto_anchors
from latent_actions.ebvae.settings import EncoderSettings

PLANE = EncoderSettings(latent_dim=2, family="means")
LABELS = [0, 1, 2, 3, 4]


def test_labels_are_ordered_whatever_order_they_come_in():
    assert in_order(["b", 10, "a", 2, 10]) == [2, 10, "a", "b"]


def test_the_first_labels_are_the_anchors_unless_others_are_named():
    assert Anchors.estimated().embed(LABELS, PLANE).environments == [0, 1, 2]
    assert Anchors.estimated(np.array([4, 0, 2])).embed(LABELS, PLANE).environments == [4, 0, 2]


def test_canonical_anchors_take_one_statistic_each():
    np.testing.assert_array_equal(Anchors.canonical(scale=2).embed(LABELS, PLANE).means, [[0, 0], [2, 0], [0, 2]])
    both = Anchors.canonical().embed(LABELS, EncoderSettings(latent_dim=2, family="both"))
    np.testing.assert_array_equal(np.hstack([both.means != 0, both.variances != 1]), np.eye(5)[:, 1:])


def test_metadata_and_similarities_keep_the_layout_and_choose_anchors_that_span():
    points = np.array([[1, 1], [1.1, 1], [5, 1], [3, 1], [1, 4]])
    embedding = Anchors.from_metadata(dict(zip(LABELS, points, strict=True))).embed(LABELS, PLANE)
    assert embedding.environments == [0, 2, 4]
    np.testing.assert_allclose(pdist(embedding.means), np.array([4, 3, 5]) * 3 / 3.5)
    similarities = -((points[:, None] - points) ** 2).sum(2)
    similar = Anchors.from_similarities(LABELS, similarities).embed(LABELS, PLANE)
    np.testing.assert_allclose(similar.means, embedding.means, atol=1e-9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Anchors.estimated([0, 1]), "takes 3 anchor environments and there are 2"),
        # As vectors these span the plane, which is all that Theorem 2.1 asks; their differences do not.
        (lambda: Anchors.given({0: [1, 0], 1: [1, 1], 2: [1, 2]}), "span 1 of the 2"),
        (lambda: Anchors.from_metadata({0: 1, 1: 2, 2: 4}), "span 1 of the 2"),
    ],
)
def test_anchors_that_cannot_identify_are_refused_unless_allowed(make, message):
    with pytest.raises(InputError, match=message):
        make().embed(LABELS, PLANE)
    assert make().embed(LABELS, replace(PLANE, allow_unidentified=True)).environments


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Anchors.estimated([0, 1, 9]), "9 is not among"),
        (lambda: Anchors.estimated([0, 0, 1]), "each once"),
        (lambda: Anchors.canonical(scale=0), "positive"),
        (lambda: Anchors.given(), "one or more"),
        (lambda: Anchors.given({0: [0], 1: [1], 2: [2]}), "length 2"),
        (lambda: Anchors.given({0: [0, 0], 1: [1]}), "same length"),
        (lambda: Anchors.given(variances={0: [1, 1], 1: [2, 1], 2: [1, 2]}), "differ in variances"),
        (lambda: Anchors.given(variances={0: [1, 0]}), "positive"),
        (lambda: Anchors.from_similarities([0, 1], [[1, 0], [1, 1]]), "symmetric"),
    ],
)
def test_bad_anchors_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make().embed(LABELS, PLANE)


@pytest.mark.parametrize("family", ["means", "both"])
@pytest.mark.parametrize("seed", range(3))
def test_the_gauge_undoes_whatever_the_likelihood_cannot_see(family, seed):
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(7, 3))
    variances = np.ones((7, 3)) if family == "means" else rng.uniform(0.3, 3, (7, 3))
    truth = Moments(means, variances[:, None] * np.eye(3))
    hidden = rng.normal(size=(3, 3)) if family == "means" else np.diag([2, -0.5, -3])[rng.permutation(3)]
    seen = truth.moved(hidden, rng.normal(size=3))
    fixed = [moments.moved(*fixed_gauge(moments, family)).means for moments in (truth, seen)]
    np.testing.assert_allclose(*fixed, atol=1e-8)
    np.testing.assert_allclose(seen.moved(*onto_anchors(seen, means, variances, family)).means, means, atol=1e-8)
