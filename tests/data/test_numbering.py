"""What the numbers in a file mean: actions of a space with a `start`, and the episodes that labels name."""

import h5py
import numpy as np
import pytest
from gymnasium import spaces

from latent_actions import InputError, Trajectories
from latent_actions.data.label_files import write_blanks, write_labels
from latent_actions.data.readers.code_names import CodeNames

STEER, ROWS = spaces.Discrete(3, start=-1), np.arange(5.0)


@pytest.mark.parametrize(
    ("space", "written", "indices"),
    [
        (STEER, [-1, 0, 1, -1], [0, 1, 2, 0]),
        (STEER, [0, 1, np.nan, 0], [1, 2, -1, 1]),
        (STEER, [0, 1, 2, -1], [0, 1, 2, -1]),
        (spaces.Discrete(2, start=5), [5, 6, -1, 5], [0, 1, -1, 0]),
        (spaces.MultiDiscrete([3, 2], start=[-1, -1]), [[-1, -1], [1, 0]] * 2, [[0, 0], [2, 1]] * 2),
    ],
)
def test_the_space_says_what_the_numbers_mean(space, written, indices, load_arrays, tmp_path):
    heading = "step,action" if np.ndim(written) == 1 else "step,action_0,action_1"
    np.savetxt(tmp_path / "labels.csv", np.c_[:4, written], "%g", ",", header=heading, comments="")
    for data in (
        load_arrays({"obs": ROWS, "actions": written}, action_space=space),
        load_arrays({"obs": ROWS}, labelled=tmp_path / "labels.csv", action_space=space),
        Trajectories.from_episodes([ROWS[:3], ROWS[2:]], [written[:2], written[2:]], action_space=space),
    ):
        assert data.actions.tolist() == indices


def test_a_dataset_without_its_space_and_written_labels_and_code_names_follow_it_too(load_arrays, tmp_path):
    load_arrays({"obs": ROWS, "actions": [-1, 0, 1, -1]}).save(tmp_path / "data")
    data = Trajectories.load(tmp_path / "data", action_space=STEER)
    assert data.actions.tolist() == [0, 1, 2, 0]
    write_labels(tmp_path / "labels.csv", data, None, data.actions, STEER)
    assert (tmp_path / "labels.csv").read_text().splitlines()[1] == "mine.npz,0,-1,"
    (tmp_path / "names.csv").write_text("code,action\n0,1\n1,-1\n2,\n")
    assert CodeNames.read(tmp_path / "names.csv", STEER).actions == {0: 2, 1: 0}


def test_files_that_number_their_actions_differently_are_refused(tmp_path):
    for name, actions in (("a", [-1, 0, 1, 0]), ("b", [0, 1, 2, 0])):
        np.savez(tmp_path / name, obs=ROWS, actions=actions)
    with pytest.raises(InputError, match=r"b.npz: An action is 2"):
        Trajectories.load(tmp_path, action_space=STEER)


@pytest.mark.parametrize("kind", ["npz", "h5"])
def test_labels_stay_with_their_file_when_another_sorts_first(kind, tmp_path):
    def add(name, start):
        if kind == "npz":
            return np.savez(folder / name, obs=start + np.arange(8.0), episode=np.arange(8) // 4)
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file.update({f"demo_{n}/obs": start + 4 * n + np.arange(4.0) for n in range(2)})

    (folder := tmp_path / "recordings").mkdir()
    add("b", 10), add("c", 20)
    write_blanks(path := tmp_path / "labels.csv", Trajectories.load(folder), np.array([4, 6]), None)
    path.write_text(path.read_text().replace(",,", ",1,"))
    add("a", 0)
    data = Trajectories.load(folder, labelled=path)
    assert np.concatenate([e.observations[:-1][e.labelled, 0] for e in data.episodes]).tolist() == [15, 20]
