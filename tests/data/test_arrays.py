"""The layouts in which people save arrays."""

import h5py
import numpy as np
import pytest

from latent_actions import InputError, Trajectories

ROWS = np.arange(7.0)


def contents(data):
    return [(episode.observations[:, 0].tolist(), episode.actions.tolist()) for episode in data.episodes]


@pytest.mark.parametrize(
    "flags",
    [{"terminals": [0, 0, 1, 0, 1]}, {"episode_starts": [1, 0, 0, 1, 0]}, {"episode_starts": [1, 0, 0, 0, 1, 0, 0]}],
)
def test_every_episode_may_have_one_observation_more_than_actions(flags, load_arrays):
    data = load_arrays({"obs": ROWS, "actions": [[1.0], [2.0], [3.0], [4.0], [5.0]], **flags})
    assert contents(data) == [([0, 1, 2, 3], [1, 2, 3]), ([4, 5, 6], [4, 5])]
    assert {episode.ending for episode in data.episodes} == {"terminated" if "terminals" in flags else "unknown"}


@pytest.mark.parametrize(
    ("dones", "expected"),
    [("first", [[0, 1, 2], [3, 4, 5, 6]]), ("last", [[1, 2, 3], [4, 5, 6]]), ("unknown", [[1, 2], [4, 5, 6]])],
)
def test_dones_on_the_first_row_are_ambiguous(dones, expected, load_arrays):
    arrays = {"obs": ROWS, "dones": [1, 0, 0, 1, 0, 0, 0]}
    with pytest.raises(InputError, match="`dones` as first or last"):
        load_arrays(arrays)
    assert [e.observations[:, 0].tolist() for e in load_arrays(arrays, dones=dones).episodes] == expected


@pytest.mark.parametrize(
    ("shape", "layout", "episodes", "observation"),
    [
        ((3, 20, 4), "ETD", 3, (4,)),
        ((20, 3, 4), "TED", 3, (4,)),
        ((20, 3, 4), "TDD", 1, (3, 4)),
        ((3, 20, 17), "THW", 1, (20, 17, 1)),
        ((3, 20, 17), "ETD", 3, (17,)),
        ((2, 3, 3, 16, 20), "ETCHW", 2, (16, 20, 3)),
        ((4, 16, 20, 16), "TCHW", 1, (20, 16, 16)),
    ],
)
def test_an_ambiguous_shape_asks_for_its_layout(shape, layout, episodes, observation, load_arrays):
    arrays = {"obs": np.random.default_rng(0).random(shape)}
    with pytest.raises(InputError, match=r"mine\.npz.*`layout`"):
        load_arrays(arrays)
    data = load_arrays(arrays, layout=layout)
    assert (len(data.episodes), data.observation_shape) == (episodes, observation)


def test_the_actions_shape_settles_a_batch(load_arrays):
    observations, actions = np.arange(8.0).reshape(2, 4, 1), np.arange(6).reshape(2, 3)
    for arrays in ({"obs": observations, "acts": actions}, {"obs": observations.swapaxes(0, 1), "acts": actions.T}):
        assert contents(load_arrays(arrays)) == [([0, 1, 2, 3], [0, 1, 2]), ([4, 5, 6, 7], [3, 4, 5])]


def test_a_dark_stretch_keeps_the_scale_of_the_whole(load_arrays, noise, assert_frames, monkeypatch):
    monkeypatch.setattr("latent_actions.data.episode.BLOCK_VALUES", 1)
    frames = noise(3)
    frames[0] = 1
    assert_frames(load_arrays({"obs": frames.astype(float)}), frames)


def test_continuous_actions_can_be_left_out(load_arrays):
    arrays = {"obs": ROWS, "actions": np.ones((7, 2)) / 3}
    assert load_arrays(arrays, no_actions=True).episodes[0].actions is None


def test_a_skip_sums_rewards_and_keeps_only_actions_that_agree(load_arrays):
    data = load_arrays({"obs": ROWS, "actions": [1, 1, 0, 2, -1, 3], "rewards": ROWS[:6]}, frame_skip=2)
    assert contents(data) == [([0, 2, 4, 6], [1, -1, 3])]
    assert data.episodes[0].rewards.tolist() == [1, 5, 9]


def test_dict_entries_are_flattened_or_chosen(load_arrays, noise, assert_frames):
    arrays = {"obs/speed": ROWS, "obs/goal": np.ones((7, 2))}
    assert_frames(load_arrays(arrays), np.c_[np.ones((7, 2)), ROWS])
    arrays |= {"obs/left": noise(7), "obs/right": noise(7, seed=1).transpose(0, 3, 1, 2)}
    whole = load_arrays(arrays).preprocessing
    assert (whole.picture_channels, whole.frame_shape[0]) == (6, 9)
    with pytest.raises(InputError, match="among goal, left, right, speed"):
        load_arrays(arrays, keys="camera")
    assert_frames(load_arrays(arrays, keys=["speed", "goal"]), np.c_[ROWS, np.ones((7, 2))])
    data = load_arrays(arrays, keys=["right", "left"])
    assert_frames(data, np.concatenate([noise(7, seed=1), noise(7)], 3))
    assert data.capture.keys == ("right", "left")


def test_keys_can_name_the_observations(load_arrays, assert_frames):
    assert_frames(load_arrays({"joints": ROWS, "clock": -ROWS}, keys="joints"), ROWS[:, None])


def test_hdf5_groups_are_episodes_in_natural_order(tmp_path):
    with h5py.File(tmp_path / "demos.H5", "w") as file:
        file["mask/train"] = [b"demo_2"]
        for number in (10, 2):
            arrays = {"obs/x": [number, 1], "next_obs/x": [1, 0], "states": [7, 7], "actions": [0, number]}
            file.create_group(f"data/demo_{number}").update(arrays)
    assert contents(Trajectories.load(tmp_path / "demos.H5")) == [([2, 1, 0], [0, 2]), ([10, 1, 0], [0, 10])]


def test_npy_files_of_actions_are_not_taken_for_observations(tmp_path):
    for name in ("run1_frames", "run1_actions"):
        np.save(tmp_path / name, ROWS)
    with pytest.raises(InputError, match="`--roles observations=run1_frames actions=run1_actions`"):
        Trajectories.load(tmp_path)
    data = Trajectories.load(tmp_path, roles=["observations=run1_frames", "actions=run1_actions"])
    assert contents(data) == [(ROWS.tolist(), ROWS[:-1].tolist())]


def test_lapo_chunks_lose_both_sides_of_done_and_are_never_joined(tmp_path, noise, assert_frames):
    (tmp_path / "train").mkdir()
    frames = noise(14, (64, 64, 3))
    for number, part, done in ((2, frames[:7], ROWS == 3), (10, frames[7:], ROWS == 0)):
        others = {"rewards": ROWS, "ep_returns": ROWS, "values": ROWS}
        np.savez_compressed(tmp_path / "train" / f"{number}.npz", obs=part, ta=np.arange(7), done=done, **others)
    data = Trajectories.load(tmp_path)
    assert_frames(data, frames[:3], frames[4:7], frames[8:])
    assert data.actions.tolist() == [0, 1, 4, 5, 1, 2, 3, 4, 5]
    assert data.action_space.n == 15
