import numpy as np
import pytest

from latent_actions import InputError, Trajectories

ROWS = np.arange(6.0)


@pytest.fixture
def load(tmp_path):
    def through_a_file(**arrays):
        np.savez(tmp_path / "mine.npz", **arrays)
        return Trajectories.load(tmp_path / "mine.npz")

    return through_a_file


def frames(data):
    return [episode.observations[:, 0].tolist() for episode in data.episodes]


@pytest.mark.parametrize(
    "flags",
    [
        {"episode_starts": [1, 0, 0, 0, 1, 0]},
        {"dones": [0, 0, 0, 1, 0, 0]},
        {"terminals": [0, 0, 0, 0, 0, 1], "timeouts": [0, 0, 0, 1, 0, 0]},
    ],
)
def test_flags_cut_the_rows_into_episodes(load, flags):
    data = load(observations=ROWS, actions=[0, 1, 2, 3, 4, 5], **flags)
    assert frames(data) == [[0, 1, 2, 3], [4, 5]]
    assert data.actions.tolist() == [0, 1, 2, 4]


def test_observations_alone_are_one_episode(load):
    data = load(obs=ROWS)
    assert frames(data) == [ROWS.tolist()]
    assert data.episodes[0].actions is None
    assert data.episodes[0].source == "mine.npz"


def test_next_observations_keep_the_last_step_and_show_the_resets(load):
    data = load(obs=[0, 1, 5], next_obs=[1, 2, 6], acts=[1, 0, 1])
    assert frames(data) == [[0, 1, 2], [5, 6]]
    assert data.actions.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"frames": ROWS}, "no array named `observations`"),
        ({"observations": np.zeros((0, 4))}, "empty"),
        ({"observations": ROWS, "episode_starts": np.ones(6)}, "empty"),
        ({"observations": ROWS, "episode_starts": [1, 0]}, "one entry for each observation"),
        ({"observations": ROWS, "episode_starts": ROWS}, "other than 0 and 1"),
        ({"observations": np.array([ROWS, ROWS[:2]], object)}, "never unpickled"),
    ],
)
def test_bad_arrays_are_refused_with_the_file_named(load, arrays, cause):
    with pytest.raises(InputError, match=f"mine.npz.*{cause}"):
        load(**arrays)
