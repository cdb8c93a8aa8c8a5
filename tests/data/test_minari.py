import json
from dataclasses import replace

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset._storages.hdf5_storage import encode_frame

from latent_actions import InputError, Trajectories
from latent_actions.spaces import action_spec

pytestmark = pytest.mark.filterwarnings("ignore:.*is set to None", "ignore:.*env_spec is None")
SPACES = [
    spaces.Box(-2, 2, (1,)),
    spaces.Box(-1, 1, (2, 2), np.float64),
    spaces.MultiDiscrete([3, 4], start=[-1, 2]),
    spaces.MultiDiscrete([3, 4], np.uint8),
    spaces.MultiBinary(3),
]
LINE, STATES = spaces.Box(0, 9, (1,)), np.arange(4.0)[:, None]


@pytest.fixture
def theirs(tmp_path, monkeypatch):
    """Writes one episode of three steps with Minari itself. An earlier `version` has no word on JPEG."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(space, observations, action_space=None, actions=(1, 2, 1), version=None):
        steps = {"rewards": [0.0, 0.0, 1.0], "terminations": [False, False, True], "truncations": [False] * 3}
        buffers = [EpisodeBuffer(observations=observations, actions=np.array(actions), **steps)]
        action_space = spaces.Discrete(2, start=1) if action_space is None else action_space
        jpeg = version in (None, "0.5.3")
        minari.create_dataset_from_buffers(
            "theirs-v0", buffers, observation_space=space, action_space=action_space, jpeg_encoding=jpeg
        )
        if version:
            file = tmp_path / "theirs-v0/data/metadata.json"
            metadata = json.loads(file.read_text()) | {"minari_version": version}
            del metadata["jpeg_encoding"]
            file.write_text(json.dumps(metadata))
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
    assert Trajectories.load(path, resize=(16, 16)).preprocessing.frame_shape == (4, 16, 16)
    assert Trajectories.load(path, keys="x").episodes[0].observations[:, 0].tolist() == [0, 1, 2, 3]
    data = Trajectories.load(path, keys="camera", resize=(16, 16))
    assert "4 frames were stored as JPEG" in data.survey.account()
    np.testing.assert_allclose(data.episodes[0].observations, np.full((4, 16, 16, 3), 90), atol=2)
    assert (data.actions.tolist(), data.action_space.start, data.episodes[0].ending) == ([0, 1, 0], 1, "terminated")


@pytest.mark.parametrize("version", ["0.4.3", "0.5.0", "0.5.2"])
def test_images_from_before_minari_used_jpeg_are_exact(version, theirs, noise, assert_frames):
    frames = noise(4, (32, 32, 3))
    assert_frames(Trajectories.load(theirs(spaces.Box(0, 255, (32, 32, 3), np.uint8), frames, version=version)), frames)


def test_minari_0_5_3_used_jpeg_without_saying_so(theirs):
    frames = np.full((4, 32, 32, 3), 90, np.uint8)
    data = Trajectories.load(theirs(spaces.Box(0, 255, (32, 32, 3), np.uint8), frames, version="0.5.3"))
    assert "stored as JPEG" in data.survey.account()
    np.testing.assert_allclose(data.episodes[0].observations, frames, atol=2)


def test_the_bytes_of_a_small_grids_jpeg_are_not_taken_for_a_state(theirs):
    grids = np.ones((4, 7, 7, 3), np.uint8)
    path = theirs(spaces.Box(0, 255, (7, 7, 3), np.uint8), grids, version="0.5.3")
    with h5py.File(path / "data/main_data.hdf5", "a") as file:
        del file["episode_0/observations"]
        file["episode_0/observations"] = [encode_frame(grid) for grid in grids]
    with pytest.raises(InputError, match="small grids of bytes into JPEG"):
        Trajectories.load(path)


def test_other_spaces_are_flattened_as_collect_flattens_them(theirs, assert_frames):
    space, columns = gym.make("Blackjack-v1").observation_space, ([9, 12, 15, 20], [3] * 4, [0, 1, 1, 0])
    expected = [spaces.flatten(space, row) for row in zip(*columns, strict=True)]
    assert_frames(Trajectories.load(theirs(space, columns)), expected)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_actions_of_several_numbers_go_both_ways(space, theirs, tmp_path):
    space.seed(0)
    actions = np.array([space.sample() for _ in range(3)])
    data = Trajectories.load(theirs(LINE, STATES, space, actions))
    assert data.action_space == space
    np.testing.assert_allclose(data.actions, (actions - getattr(space, "start", 0)).reshape(3, -1), rtol=1e-6)
    data.save(tmp_path / "mine-v0", format="minari")
    dataset = minari.load_dataset("mine-v0")
    assert dataset.action_space == space and all(map(space.contains, dataset[0].actions))
    np.testing.assert_allclose(dataset[0].actions, actions, rtol=1e-6)


@pytest.mark.parametrize("has_space", [True, False])
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_unknown_actions_of_several_numbers_stay_unknown(space, has_space, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    actions = action_spec(space).random(np.random.default_rng(0), 3)
    (whole,) = Trajectories.from_episodes([STATES], [actions], action_space=space).episodes
    episodes = [whole.without_actions(), *(replace(whole, known=known) for known in ([0, 0, 0], [1, 0, 1])), whole]
    data = Trajectories(episodes, action_space=space if has_space else None)
    data.save(tmp_path / "mine-v0", format="minari")
    found = Trajectories.load(tmp_path / "mine-v0")
    np.testing.assert_array_equal(found.actions, data.actions, strict=True)
    assert found.labelled.tolist() == data.labelled.tolist() and found.action_space == data.action_space
    dataset = minari.load_dataset("mine-v0")
    assert {episode.actions.shape for episode in dataset} == {(3, *dataset.action_space.shape)}
    assert all(map(dataset.action_space.contains, dataset[3].actions))
    assert Trajectories.load(tmp_path / "mine-v0", action_space=space).action_space == space


def test_actions_without_bounds_need_a_space_or_can_be_left_out(theirs):
    path = theirs(LINE, STATES, spaces.Box(-np.inf, np.inf, (1,)), np.ones((3, 1)))
    with pytest.raises(InputError, match="with bounds, or `no_actions`"):
        Trajectories.load(path)
    assert Trajectories.load(path, action_space=LINE).actions.tolist() == [[1.0]] * 3
    assert len(Trajectories.load(path, no_actions=True)) == 3


def test_a_folder_of_other_files_is_left_alone(cart_pole, tmp_path, contents):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="new or empty folder"):
        cart_pole.save(tmp_path, format="minari")
    assert contents(tmp_path) == {"data/notes.txt": b"mine"}
