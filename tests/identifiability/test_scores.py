import numpy as np
import pytest

from latent_actions.identifiability.scores import score

ACTIONS = np.arange(400) % 4


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        pytest.param(7 - ACTIONS, (1, 1, 4), id="renamed"),
        pytest.param(0 * ACTIONS, (1, 0.25, 1), id="one code"),
        pytest.param(np.arange(400) % 8, (0.5, 1, 8), id="two codes for each action"),
        pytest.param(np.arange(400), (0.01, 0.25, 0), id="a code for each step"),
    ],
)
def test_scores_tell_the_ways_of_failing_apart(codes, expected):
    found = score(codes, np.ones(400), ACTIONS, None)
    assert (found.disentanglement, found.informativeness, found.codes_in_use) == pytest.approx(expected)
