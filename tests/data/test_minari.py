import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from latent_actions import InputError, Trajectories

pytestmark = pytest.mark.filterwarnings("ignore:.*is set to None", "ignore:.*env_spec is None")


@pytest.fixture
def theirs(tmp_path, monkeypatch):
    """Writes one episode of three steps with Minari itself."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(space, observations, action_space=None, actions=(1, 2, 1)):
        steps = {"rewards": [0.0, 0.0, 1.0], "terminations": [False, False, True], "truncations": [False] * 3}
        buffers = [EpisodeBuffer(observations=observations, actions=np.array(actions), **steps)]
        action_space = action_space or spaces.Discrete(2, start=1)
        minari.create_dataset_from_buffers("theirs-v0", buffers, observation_space=space, action_space=action_space)
        return tmp_path / "theirs-v0"

    return create


def test_minari_itself_reads_the_exact_pixels_that_we_write(forage, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    for count in (1, 2):
        data = Trajectories(forage.episodes[:count], action_space=forage.action_space)
        data.save(tmp_path / "mine" / "forage-v0", format="minari")
    dataset = minari.load_dataset("mine/forage-v0")
    assert (dataset.id, dataset.total_steps, dataset.action_space) == ("mine/forage-v0", len(data), data.action_space)
    for found, episode in zip(dataset.iterate_episodes(), data.episodes, strict=True):
        np.testing.assert_array_equal(found.observations, episode.observations)
        np.testing.assert_array_equal(found.actions, episode.actions)
        assert found.terminations[-1] == (episode.ending == "terminated") != found.truncations[-1]


def test_dict_observations_with_jpeg_images(theirs):
    space = spaces.Dict(camera=spaces.Box(0, 255, (32, 32, 3), np.uint8), x=spaces.Box(0, 9, (1,)))
    path = theirs(space, {"camera": np.full((4, 32, 32, 3), 90, np.uint8), "x": np.arange(4.0)[:, None]})
    with pytest.raises(InputError, match=r"theirs-v0.*`keys`"):
        Trajectories.load(path)
    assert Trajectories.load(path, keys="x").episodes[0].observations[:, 0].tolist() == [0, 1, 2, 3]
    data = Trajectories.load(path, keys="camera", resize=(16, 16))
    np.testing.assert_allclose(data.episodes[0].observations, np.full((4, 16, 16, 3), 90), atol=2)
    assert (data.actions.tolist(), data.action_space.start, data.episodes[0].ending) == ([0, 1, 0], 1, "terminated")


def test_other_spaces_are_flattened_as_collect_flattens_them(theirs, assert_frames):
    space, columns = gym.make("Blackjack-v1").observation_space, ([9, 12, 15, 20], [3] * 4, [0, 1, 1, 0])
    expected = [spaces.flatten(space, row) for row in zip(*columns, strict=True)]
    assert_frames(Trajectories.load(theirs(space, columns)), expected)


def test_continuous_actions_can_be_left_out(theirs):
    line = spaces.Box(0, 9, (1,))
    path = theirs(line, np.arange(4.0)[:, None], line, np.ones((3, 1)))
    assert Trajectories.load(path).actions.tolist() == [[1.0]] * 3
    assert len(Trajectories.load(path, no_actions=True)) == 3


def test_a_folder_of_other_files_is_left_alone(cart_pole, tmp_path, contents):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="new or empty folder"):
        cart_pole.save(tmp_path, format="minari")
    assert contents(tmp_path) == {"data/notes.txt": b"mine"}
