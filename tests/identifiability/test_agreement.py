import numpy as np
import pytest

from latent_actions import InputError
from latent_actions.identifiability.agreement import affine_r2, agreement, mcc

CODES = np.random.default_rng(0).normal(size=(5000, 2))


def test_agreement_forgives_nothing_that_the_other_scores_do():
    assert agreement(CODES, CODES) == 1
    for changed in (CODES[:, ::-1], CODES * [1, -1], CODES + 2):
        assert agreement(CODES, changed) < 0
        assert affine_r2(changed, CODES) == pytest.approx(1) == mcc(changed, CODES)
    assert mcc(CODES @ [[1, 1], [1, -1]], CODES) == pytest.approx(0.707, abs=0.02)


def test_agreement_takes_the_worse_direction_and_the_worst_pair():
    assert agreement(CODES, 2 * CODES) == agreement(2 * CODES, CODES) == pytest.approx(0, abs=0.01)
    assert agreement(CODES, CODES, 2 * CODES) == agreement(CODES, 2 * CODES)


def test_a_collapsed_dimension_counts_as_zero():
    assert agreement(CODES * [1, 1e-4], CODES * [1, 1e-4]) == 0.5
    assert agreement(0 * CODES, 0 * CODES) == 0


def test_codes_of_different_observations_are_refused():
    with pytest.raises(InputError, match="same observations"):
        agreement(CODES, CODES[1:])
