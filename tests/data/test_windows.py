import numpy as np
import pytest

from latent_actions import Trajectories
from latent_actions.data import windows


@pytest.mark.parametrize("in_memory_bytes", [windows.IN_MEMORY_BYTES, 0])
def test_windows_repeat_the_edge_frames_and_never_leave_their_episode(in_memory_bytes, monkeypatch):
    monkeypatch.setattr(windows, "IN_MEMORY_BYTES", in_memory_bytes)
    found = windows.Windows(Trajectories.from_episodes([[0, 1, 2, 3], [10, 11], [20, 21, 22]]), history=3, future=2)
    rows = np.arange(len(found))
    assert found[rows][..., 0].tolist() == [
        [0, 0, 0, 1, 2],
        [0, 0, 1, 2, 3],
        [0, 1, 2, 3, 3],
        [10, 10, 10, 11, 11],
        [20, 20, 20, 21, 22],
        [20, 20, 21, 22, 22],
    ]
    np.testing.assert_array_equal(found.past(rows), found[rows][:, :3])
    assert found.complete.tolist() == [0, 1, 4]


@pytest.mark.parametrize("in_memory", [0, 2**20])
def test_shared_frames_and_neighbours_stay_within_their_episode(in_memory, monkeypatch):
    monkeypatch.setattr(windows, "IN_MEMORY_BYTES", in_memory)
    found = windows.Windows(Trajectories.from_episodes([np.arange(3.0)[:, None], 10 + np.arange(4.0)[:, None]]))
    rows, offsets = np.array([1, 2, 3]), np.arange(-1, 2)
    frames, indices = found.distinct(rows, offsets)
    assert len(frames) == 6
    assert frames[indices, 0].tolist() == [[0, 1, 2], [10, 10, 11], [10, 11, 12]]
    assert found.neighbours(rows, offsets).tolist() == [[0, 1, -1], [-1, 2, 3], [2, 3, 4]]
