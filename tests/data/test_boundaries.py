"""Where the episodes of a table end."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from latent_actions import InputError

ROWS = np.arange(7.0)


def frames(data):
    return [episode.observations[:, 0].tolist() for episode in data.episodes]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "marks",
    [
        {"episode": [4, 4, 4, 2, 2, 2, 2]},
        {"Episode ID": list("aaabbbb")},
        {"episodeIndex": [[0]] * 3 + [[1]] * 4},
        {"step": [0, 1, 2, 0, 1, 2, 3]},
        {"episode_ends": [3, 7]},
        {"episode_ends": [2, 6]},
        {"episode_ends": [0, 0, 1, 0, 0, 0, 1]},
        {"episode_lengths": [3, 4]},
        {"episode_starts": [0, 3]},
        {"terminals": [2, 6]},
        {"dones": [3, 7]},
        {"meta/episode_ends": [3, 7]},
        {"next/done": [0, 0, 1, 0, 0, 0, 0], "done": np.zeros(7)},
        {"episode": [0, 0, 0, 1, 1, 1, 1], "terminated": [0, 1, 1, 0, 1, 0, 1]},
        {"dones": [0, 1, 1, 0, 1, 1, 1]},
        {"first": [1, 0, 0, 1, 0, 0, 0]},
        {"is_terminal": [0, 0, 1, 0, 0, 0, 0]},
        {"DONES": [0, 0, 1, 0, 0, 0, 0]},
    ],
)
def test_episodes_are_told_in_many_ways(marks, load_arrays):
    assert frames(load_arrays({"Obs": ROWS, **marks})) == [[0, 1, 2], [3, 4, 5, 6]]


def test_what_is_not_used_is_named(load_arrays):
    with pytest.warns(UserWarning, match="Not used: episode, infos/, resets, t\\."):
        others = {"resets": ROWS, "infos/x": ROWS, "infos/y": ROWS, "episode": 3, "t": np.array([{}])}
        assert len(load_arrays({"obs": ROWS, **others})) == 6


def test_extents_that_do_not_add_up_are_refused(load_arrays):
    with pytest.raises(InputError, match=r"`episode_lengths` does not divide the 7 rows.*`--roles lengths=`"):
        load_arrays({"obs": ROWS, "episode_lengths": [3, 3]})


def test_episodes_of_one_row_are_named(load_arrays):
    with pytest.warns(UserWarning, match=r"1 episodes have one row.*mine.npz at row 3"):
        assert frames(load_arrays({"obs": ROWS, "episode": [0, 0, 0, 1, 2, 2, 2]})) == [[0, 1, 2], [4, 5, 6]]


def test_steps_that_float32_loses_are_refused(load_arrays):
    with pytest.raises(InputError, match=r"Entry 1 of the observations is near 5,400,000 and moves by 0\.05"):
        load_arrays({"obs": np.c_[ROWS, 5_400_000 + 0.05 * ROWS]})


@pytest.mark.filterwarnings("error")
def test_imitations_npz(load_arrays):
    arrays = {"obs": ROWS, "acts": [1, 2, 3, 4, 5], "rews": np.ones(5), "indices": [2], "terminal": [False, True]}
    data = load_arrays(arrays | {"infos": np.array([{}] * 5)})
    assert (frames(data), data.actions.tolist()) == ([[0, 1, 2], [3, 4, 5, 6]], [1, 2, 3, 4, 5])
    assert [episode.ending for episode in data.episodes] == ["truncated", "unknown"]


def vector_log(mode):
    envs = gym.make_vec("CartPole-v1", 2, "sync", vector_kwargs={"autoreset_mode": mode})
    observations, log = envs.reset(seed=0)[0], []
    for actions in np.random.default_rng(0).integers(2, size=(150, 2)):
        following, _, terminated, truncated, _ = envs.step(actions)
        log.append((observations, actions, following, terminated | truncated))
        observations = following
    return dict(zip(("obs", "actions", "next_obs", "dones"), map(np.array, zip(*log, strict=True)), strict=True))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("has_next", [True, False])
def test_a_vector_environments_resets_are_no_transitions(mode, has_next, load_arrays):
    log = vector_log(mode)
    data = load_arrays({name: log[name] for name in log if has_next or name != "next_obs"}, layout="TED")
    for episode in data.episodes:
        position, velocity = episode.observations.T[:2]
        assert np.abs(episode.observations[0]).max() <= 0.05
        np.testing.assert_allclose(np.diff(position), 0.02 * velocity[:-1], atol=1e-6)
        np.testing.assert_array_equal(np.diff(velocity) > 0, episode.actions)
    assert len(data) == 300 - log["dones"][:-1].sum() - (0 if has_next else 2)


def test_where_neither_step_stands_out_both_go_unless_the_option_says(load_arrays):
    arrays = {"obs": ROWS, "next_obs": ROWS + 1, "dones": ROWS == 2}
    with pytest.warns(UserWarning, match="Both were left out.*`autoreset`"):
        assert frames(load_arrays(arrays)) == [[0, 1, 2], [4, 5, 6, 7]]
    assert frames(load_arrays(arrays, autoreset="disabled")) == [[0, 1, 2, 3], [3, 4, 5, 6, 7]]
    with pytest.warns(UserWarning, match="1 steps are a vector environment's resets"):
        assert frames(load_arrays(arrays, autoreset="next-step")) == [[0, 1, 2, 3], [4, 5, 6, 7]]
