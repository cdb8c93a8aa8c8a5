import numpy as np
import pytest
from gymnasium import spaces

from latent_actions import InputError, Trajectories


def counting(*lengths):
    """Episodes whose observations are all different numbers."""
    return [1000.0 * index + np.arange(length + 1)[:, None] for index, length in enumerate(lengths)]


def test_length_counts_transitions():
    data = Trajectories.from_episodes(counting(3, 2), [[0, -1, 1], [1, 1]])
    assert len(data) == 5
    assert data.actions.tolist() == [0, -1, 1, 1, 1]
    assert Trajectories.from_episodes(counting(3)).actions.tolist() == [-1, -1, -1]


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: x / 255, lambda x: x.transpose(0, 3, 1, 2)])
def test_images_are_held_as_hwc_bytes(convert):
    images = np.random.default_rng(0).integers(256, size=(3, 20, 24, 3), dtype=np.uint8)
    held = Trajectories.from_episodes([convert(images)]).episodes[0].observations
    np.testing.assert_array_equal(held, images, strict=True)


@pytest.mark.parametrize(
    ("observations", "actions", "cause"),
    [
        ([], None, "empty"),
        ([np.zeros((1, 2))], None, "fewer than two"),
        ([[[0.0], [np.nan]]], None, "NaN"),
        ([[[0.0], [np.inf]]], None, "infinity"),
        ([np.zeros((3, 2)), np.zeros((3, 4))], None, "same shape"),
        (np.zeros((5, 2)), None, "list of episodes"),
        (counting(2), [[0.5, 0.1]], "takes one whole number"),
        (counting(2), [[0, 1, 0]], "give 2"),
        (counting(2), [[0, -2]], "zero-based"),
        (counting(2), [[0, 2]], "only 2 actions"),
        (counting(2, 2), [[0, 1]], "one for each episode"),
    ],
)
def test_bad_episodes_are_refused(observations, actions, cause):
    with pytest.raises(InputError, match=cause):
        Trajectories.from_episodes(observations, actions, action_space=spaces.Discrete(2))


def test_the_view_without_actions_holds_nothing_that_gives_them_away(point_mass):
    for episode in point_mass.without_actions().episodes:
        assert episode.actions is episode.rewards is episode.explored is episode.hidden_states is None


def test_kept_labels_are_true_counted_and_seeded(point_mass):
    kept = point_mass.keep_labels(32, seed=1).actions
    known = kept >= 0
    assert known.sum() == 32
    np.testing.assert_array_equal(kept[known], point_mass.actions[known])
    np.testing.assert_array_equal(kept, point_mass.keep_labels(32, seed=1).actions)
    assert (kept != point_mass.keep_labels(32, seed=2).actions).any()
    with pytest.raises(InputError, match="ask for fewer"):
        point_mass.keep_labels(len(point_mass) + 1)


def test_a_split_keeps_each_level_on_one_side():
    data = Trajectories.from_episodes(counting(*[5] * 40), levels=np.arange(40) % 10)
    training, held_out = ({episode.level for episode in part.episodes} for part in data.split(0.2))
    assert (len(training), len(held_out)) == (8, 2)
    assert not training & held_out


def test_without_levels_a_split_keeps_episodes_whole():
    data = Trajectories.from_episodes(counting(*[5] * 20))
    training, held_out = data.split(0.2, seed=3)
    assert [len(episode) for episode in held_out.episodes] == [5] * 4
    assert set(training.episodes) == set(data.episodes) - set(held_out.episodes)
    assert held_out.episodes == data.split(0.2, seed=3)[1].episodes != data.split(0.2, seed=4)[1].episodes


@pytest.mark.parametrize("lengths", [(400,), (396, 2, 2)])
def test_one_long_episode_is_split_into_blocks(lengths, frames_of):
    data = Trajectories.from_episodes(counting(*lengths))
    training, held_out = data.split(0.1)
    assert 30 <= len(held_out) <= 50
    assert sorted([*frames_of(training).flat, *frames_of(held_out).flat]) == list(frames_of(data).flat)
