"""Actions in tables of arrays: vectors, one-hot rows, and those that are unknown or in the wrong row."""

import numpy as np
import pytest
from gymnasium import spaces

from latent_actions import InputError, Trajectories

ROWS = np.arange(6.0)
DONES = [0, 0, 1, 0, 0, 1]
FORCES = np.linspace(-0.9, 0.9, 12, dtype=np.float32).reshape(6, 2)
BOX = spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize(
    ("actions", "space", "kind"),
    [
        (FORCES, None, np.float32),
        (FORCES, BOX, np.float32),
        (np.sign(FORCES[:, 0]), spaces.Box(-1, 1, (1,)), np.float32),
        (np.c_[ROWS, ROWS % 2], spaces.MultiDiscrete([6, 2]), np.int64),
        (np.c_[ROWS, ROWS % 2].astype(int), None, np.int64),
        (np.eye(2, dtype=bool)[[0, 1, 0, 0, 1, 1]], spaces.MultiBinary(2), np.int64),
    ],
)
def test_vectors_are_kept(actions, space, kind, load_arrays, tmp_path):
    load_arrays({"obs": ROWS, "actions": actions, "dones": DONES}, action_space=space).save(tmp_path / "data")
    data = Trajectories.load(tmp_path / "data")
    assert (data.actions.dtype, data.action_space) == (kind, space)
    np.testing.assert_array_equal(data.actions, actions.reshape(6, -1)[[0, 1, 3, 4]])


@pytest.mark.parametrize(
    ("actions", "space", "cause"),
    [
        (2 * FORCES, BOX, "runs from -1.8 to .* outside its bounds"),
        (FORCES, spaces.Box(-1, 1, (3,)), "a vector of 2.*takes a vector of 3"),
        (FORCES, spaces.Box(0, 5, (2,)), "normalised to ±1"),
        (FORCES, spaces.Discrete(2), "a vector of 2.*one whole number"),
        (FORCES, spaces.MultiBinary(2), "not integers"),
        ([0, 1, 0, np.nan, 1, 0], None, "Action 3 is NaN"),
        (np.where(FORCES[4, 1] == FORCES, np.nan, FORCES), None, r"Action 4 is \[.*nan\]"),
    ],
)
def test_wrong_actions_are_named_and_can_be_left_out(actions, space, cause, load_arrays):
    arrays = {"obs": ROWS, "actions": actions, "dones": DONES}
    with pytest.raises(InputError, match=f"{cause}.*`no_actions`"):
        load_arrays(arrays, action_space=space)
    assert len(load_arrays(arrays, action_space=space, no_actions=True)) == 4


def test_the_action_on_a_last_row_may_be_anything(load_arrays):
    assert load_arrays({"obs": ROWS, "actions": [0, 1, np.nan, 2, 3, -7], "dones": DONES}).actions.tolist() == [
        0,
        1,
        2,
        3,
    ]


def test_unknown_actions_are_rows_of_nan_or_a_mask(load_arrays):
    known = np.array([1, 0, 1, 1, 0, 1], bool)
    for arrays in ({"actions": np.where(known[:, None], FORCES, np.nan)}, {"actions": FORCES, "action_known": known}):
        data = load_arrays({"obs": ROWS, **arrays})
        assert data.labelled.tolist() == known[:5].tolist()
        assert np.isnan(data.actions[~data.labelled]).all()


@pytest.mark.parametrize("kind", [float, int])
def test_a_servos_whole_numbers_are_continuous_and_many_indices_are_not(kind, load_arrays):
    rows, widths = np.arange(100.0), np.round(1500 + 500 * np.sin(np.arange(100) / 9)).astype(kind)
    np.testing.assert_array_equal(load_arrays({"obs": rows, "actions": widths}).actions, widths[:-1, None].astype("f"))
    moves = np.random.default_rng(0).integers(81, size=100).astype(kind)
    assert load_arrays({"obs": rows, "actions": moves}).actions.tolist() == moves[:-1].tolist()


def test_one_hot_rows_are_indices(load_arrays):
    data = load_arrays({"obs": ROWS, "actions": np.eye(4)[[2, 0, 1, 1, 2]]})
    assert (data.actions.tolist(), data.action_space) == ([2, 0, 1, 1, 2], spaces.Discrete(4))


@pytest.mark.parametrize(("shift", "expected"), [(0, [0, 1, 3, 4]), (1, [1, 2, 4, 5]), (-1, [-1, 0, -1, 3])])
def test_a_shift_stays_within_the_episode(shift, expected, load_arrays):
    data = load_arrays({"obs": ROWS, "actions": ROWS, "dones": DONES}, action_shift=shift)
    assert data.actions.tolist() == expected


def test_a_vector_is_not_taken_for_an_axis_of_the_observations(load_arrays, noise):
    assert load_arrays({"obs": noise(6, (3, 16, 20)), "actions": FORCES}).observation_shape == (16, 20, 3)
    grids = {"obs": np.ones((6, 3, 4)), "actions": FORCES}
    assert load_arrays(grids, action_space=BOX).observation_shape == (3, 4)
    with pytest.raises(InputError, match="`layout`"):
        load_arrays(grids)


def test_a_shift_also_moves_a_datasets_actions_and_a_label_files(load_arrays, tmp_path):
    load_arrays({"obs": ROWS, "actions": FORCES}).save(tmp_path / "data")
    data = Trajectories.load(tmp_path / "data", action_shift=1)
    np.testing.assert_array_equal(data.actions[data.labelled], FORCES[1:5])
    assert data.labelled.tolist() == [True] * 4 + [False]
    (tmp_path / "labels.csv").write_text("step,action\n1,7\n3,8\n")
    data = load_arrays({"obs": ROWS}, labelled=tmp_path / "labels.csv", action_shift=1)
    assert data.actions.tolist() == [7, -1, 8, -1, -1]


def test_rewards_that_are_no_numbers_are_named(load_arrays):
    with pytest.warns(UserWarning, match=r"1 rewards are NaN or infinite \(mine.npz at row 4\)"):
        load_arrays({"obs": ROWS, "rewards": [0, 0, np.nan, 0, np.nan, 0], "dones": DONES})
