import json
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from latent_actions import Episode, InputError, Trajectories
from latent_actions.data import store


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(3, 4, 16, 16, 3), dtype=np.uint8)
    details = {"ending": "terminated", "environment": 0, "level": "cave", "source": "a.npz"}
    episodes = [
        Episode(f, [0, -1, 2], rng.random(3), [True, False, False], rng.random((4, 2)), **details) for f in frames[:2]
    ]
    return Trajectories([*episodes, Episode(frames[2])], action_space=spaces.Discrete(3, start=-1))


def assert_same(found, expected):
    assert found.action_space == expected.action_space
    np.testing.assert_equal([vars(e) for e in found.episodes], [vars(e) for e in expected.episodes])


@pytest.mark.parametrize("shard_bytes", [store.SHARD_BYTES, 1])
def test_everything_survives_saving(data, tmp_path, monkeypatch, shard_bytes):
    monkeypatch.setattr(store, "SHARD_BYTES", shard_bytes)
    data.save(tmp_path)
    assert_same(Trajectories.load(tmp_path), data)


def test_episodes_with_and_without_actions_share_a_shard(data, tmp_path):
    mixed = Trajectories(data.episodes * 5, action_space=data.action_space)
    mixed.save(tmp_path)
    assert len(list(tmp_path.glob("*observations.npy"))) == 1
    assert_same(Trajectories.load(tmp_path), mixed)


def test_loaded_frames_are_mapped_from_disk(data, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "LEAST_MAPPED_BYTES", 1000)
    data.save(tmp_path)
    array = Trajectories.load(tmp_path).episodes[0].observations
    assert not array.flags.writeable
    while not isinstance(array, np.memmap):
        array = array.base


def test_a_dataset_can_replace_the_one_that_it_is_read_from(data, tmp_path):
    data.save(tmp_path)
    Trajectories.load(tmp_path).without_actions().save(tmp_path)
    assert_same(Trajectories.load(tmp_path), data.without_actions())
    assert not list(tmp_path.glob("*actions.npy"))


@pytest.mark.skipif(sys.platform != "linux", reason="asks /proc what is mapped")
def test_shards_that_windows_cannot_delete_while_they_are_mapped_go_with_the_next_save(data, tmp_path, monkeypatch):
    def as_on_windows(path, missing_ok=False):
        if f"{path}\n" in Path("/proc/self/maps").read_text():
            raise PermissionError(13, "Access is denied")
        unlink(path, missing_ok)

    unlink = Path.unlink
    monkeypatch.setattr(Path, "unlink", as_on_windows)
    monkeypatch.setattr(store, "LEAST_MAPPED_BYTES", 0)
    data.save(tmp_path)
    held = Trajectories.load(tmp_path)
    with pytest.warns(UserWarning, match="still in use"):
        held.without_actions().save(tmp_path)
    assert_same(Trajectories.load(tmp_path), data.without_actions())
    assert_same(held, data)
    del held
    data.without_actions().save(tmp_path)
    assert len(list(tmp_path.glob("*.npy"))) == 1


def test_an_interrupted_save_leaves_the_old_dataset(data, tmp_path, monkeypatch, contents):
    def interrupted():
        yield from data.episodes
        raise KeyboardInterrupt

    data.save(tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(store, "SHARD_BYTES", 1)
    with pytest.raises(KeyboardInterrupt):
        store.write(tmp_path, interrupted(), None)
    assert contents(tmp_path) == before


def test_a_folder_of_other_files_is_left_alone(data, tmp_path, contents):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="new or empty folder"):
        data.save(tmp_path)
    assert contents(tmp_path) == {"notes.txt": b"mine"}


def test_a_cut_shard_is_named(data, tmp_path):
    data.save(tmp_path)
    shard = next(tmp_path.glob("*observations.npy"))
    shard.write_bytes(shard.read_bytes()[:200])
    with pytest.raises(InputError, match=f"{shard.name} is damaged"):
        Trajectories.load(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(data, tmp_path):
    data.save(tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 999}))
    with pytest.raises(InputError, match="upgrade"):
        Trajectories.load(tmp_path)
