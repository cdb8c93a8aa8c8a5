import numpy as np

from latent_actions.training.schedules import Schedule, in_turns


def test_rows_come_up_as_often_as_their_weights_say_and_evenly():
    weights = np.repeat([0, 1, 3], 100)
    batches = in_turns(weights, Schedule(50, 16, 1.0), np.random.default_rng(0))
    assert batches.shape == (50, 16)
    assert np.bincount(batches.ravel()).tolist() == (2 * weights).tolist()
    first_half = np.bincount(batches[:25].ravel(), minlength=300)
    assert abs(first_half - weights).max() <= 1
