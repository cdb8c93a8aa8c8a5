import json
import os
import sys
import tempfile
import tracemalloc
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from latent_actions import Episode, Trajectories
from latent_actions.data import spool, store
from latent_actions.data.trajectories import digest
from latent_actions.envs import collect, recorder
from latent_actions.storage.resuming import checkpointing

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Needs /proc, and a limit that leaves out mapped files.")


class Static(gym.Env):
    def __init__(self, length, shape=(32, 32, 3), dtype=np.uint8, white=255):
        self.observation_space, self.action_space = gym.spaces.Box(0, white, shape, dtype), gym.spaces.Discrete(2)
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length + self.np_random.integers(5)
        return self.step(0)[0], {"hidden_state": [self.left]}

    def step(self, action):
        self.left -= 1
        space = self.observation_space
        frame = (space.high * self.np_random.random(space.shape)).astype(space.dtype)
        return frame, 0.0, self.left == 0, False, {"hidden_state": [self.left]}


def recorded(steps, *settings):
    return collect(gym.vector.SyncVectorEnv([lambda: Static(*settings)] * 3), steps, epsilon=1)


@pytest.fixture
def shrink_budgets(monkeypatch):
    def shrink(size):
        monkeypatch.setattr(spool, "IN_MEMORY_BYTES", size // 2)
        monkeypatch.setattr(store, "SHARD_BYTES", size)
        monkeypatch.setattr(recorder, "UNFINISHED_BYTES", size)
        monkeypatch.setattr("latent_actions.data.episode.BLOCK_VALUES", size // 8)
        monkeypatch.setattr("latent_actions.envs.episode_log.SECONDS_WORTH_SAVING", 0)

    return shrink


@contextmanager
def at_most(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


@on_linux
def test_training_on_a_dataset_larger_than_the_memory_allowed(python):
    with tempfile.TemporaryDirectory() as folder:  # pytest would keep the gigabyte.
        outcome = json.loads(python(Path(__file__).with_name("over_budget.py"), folder))
    assert outcome["size"] > outcome["limit"]
    assert not outcome["fits"]
    assert outcome["intact"]
    assert outcome["accuracy"] > 0.9


@pytest.mark.parametrize("checkpoints", [False, True])
@pytest.mark.parametrize("length", [40, 10**6])
def test_a_recording_is_not_held_in_memory(length, checkpoints, shrink_budgets, tmp_path):
    expected = digest(recorded(2000, length))
    shrink_budgets(2**19)
    with checkpointing(tmp_path) if checkpoints else nullcontext(), at_most(2000 * 32 * 32 * 3 / 2):
        data = recorded(2000, length)
    assert digest(data) == expected


@pytest.mark.parametrize(
    "observations", [((3, 16, 20), np.uint8, 255), ((16, 20), np.float32, 1), ((9,), np.uint8, 9), ((), np.float64, 1)]
)
def test_frames_that_went_through_the_disk_are_the_same(observations, shrink_budgets):
    expected = recorded(100, 12, *observations)
    shrink_budgets(64)
    found = recorded(100, 12, *observations)
    np.testing.assert_equal([vars(e) for e in found.episodes], [vars(e) for e in expected.episodes])


def test_a_resumed_recording_is_not_read_into_memory(shrink_budgets, tmp_path):
    shrink_budgets(2**19)
    with checkpointing(tmp_path):
        expected = digest(recorded(2000, 20))
    with checkpointing(tmp_path), at_most(2000 * 32 * 32 * 3 / 3):
        assert digest(recorded(2000, 20)) == expected


def test_the_scratch_file_uses_its_room_again():
    with closing(spool.ScratchFile()) as scratch:
        first, second = scratch.put(np.full(4, 1)), scratch.put(np.full(4, 2))
        found = [first(), scratch.put(np.full(4, 3))(), second()]
        assert scratch._file.seek(0, os.SEEK_END) == 2 * found[0].nbytes
    assert [array[0] for array in found] == [1, 3, 2]


@on_linux
@pytest.mark.parametrize(("values", "files"), [(3, 0), (2**17, 3)])
def test_a_dataset_keeps_one_file_open_for_each_large_shard(values, files, shrink_budgets, tmp_path):
    shrink_budgets(1)
    Trajectories([Episode(np.zeros((2, values)), [0], [0], [False])] * 3).save(tmp_path)
    data = Trajectories.load(tmp_path)
    assert sum(tmp_path in file.resolve().parents for file in Path("/proc/self/fd").iterdir()) == files
    assert len(data) == 3


def test_a_label_costs_a_few_numbers(tmp_path):
    count = 10_000
    np.save(tmp_path / "run.npy", np.arange(count + 1, dtype=np.float32))
    (tmp_path / "labels.csv").write_text("step,action\n" + "".join(f"{step},1\n" for step in range(count)))
    Trajectories.load(tmp_path / "run.npy", labelled=tmp_path / "labels.csv")  # The first reading fills caches.
    with at_most(200 * count):
        assert (Trajectories.load(tmp_path / "run.npy", labelled=tmp_path / "labels.csv").actions == 1).all()
