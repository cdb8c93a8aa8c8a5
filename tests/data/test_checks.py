"""Recordings against themselves and against an environment."""

import re
import warnings

import gymnasium as gym
import numpy as np
import pytest

from latent_actions import InputError, Trajectories
from latent_actions.envs import collect
from latent_actions.identifiability.alignment import misalignment

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FORAGE = "LatentActions/Forage-v0"


def table(data, shift=0):
    """Each episode's last row has a spare action."""
    return {
        "obs": np.concatenate([episode.observations for episode in data.episodes]),
        "action": np.concatenate(
            [np.roll(np.concatenate([e.actions, e.actions[:1]]), shift, 0) for e in data.episodes]
        ),
        "episode": np.concatenate([np.full(len(episode) + 1, index) for index, episode in enumerate(data.episodes)]),
    }


@pytest.fixture(scope="module")
def recorded():
    limit = {"max_episode_steps": 60}
    return {
        "CartPole-v1": collect("CartPole-v1", 600, env_kwargs=limit),
        "MountainCar-v0": collect("MountainCar-v0", 1000),
        "Pendulum-v1": collect("Pendulum-v1", 600, epsilon=1, env_kwargs=limit),
        FORAGE: collect(FORAGE, 700),
    }


@pytest.mark.parametrize(("env", "shift"), [("CartPole-v1", 1), ("Pendulum-v1", -1), (FORAGE, 1)])
def test_actions_in_the_wrong_row_are_named_and_sound_ones_are_not(env, shift, recorded, load_arrays):
    data = recorded[env]
    assert misalignment(data.keep_labels(64), data.action_space) is None
    assert misalignment(load_arrays(table(data, shift)).keep_labels(64), data.action_space)[0] == shift
    np.testing.assert_array_equal(load_arrays(table(data, 1), action_shift=1).actions, data.actions)


@pytest.mark.parametrize("env", ["MountainCar-v0", "Pendulum-v1", FORAGE])
def test_unmarked_resets_end_episodes(env, recorded, load_arrays, assert_frames):
    arrays = {"obs": table(recorded[env])["obs"]}
    with pytest.warns(UserWarning, match="jump as a reset does"):
        assert_frames(load_arrays(arrays), *(episode.observations for episode in recorded[env].episodes))
    assert_frames(load_arrays(arrays, cut_threshold=0), arrays["obs"])


@pytest.mark.parametrize("env", ["CartPole-v1", FORAGE])
def test_shuffled_rows_are_refused(env, recorded, load_arrays):
    with pytest.raises(InputError, match="put them in the order of time"):
        load_arrays({"obs": np.random.default_rng(0).permutation(table(recorded[env])["obs"])})


def test_short_episodes_of_one_length_are_not_taken_for_shuffled(load_arrays):
    walks = np.random.default_rng(0).normal(size=(2000, 10, 4)).cumsum(1)
    assert len(load_arrays({"obs": walks.reshape(-1, 4), "episode": np.arange(2000).repeat(10)})) == 2000 * 9


def test_episodes_in_which_nothing_changes_are_left_out(recorded, load_arrays):
    arrays = table(recorded["CartPole-v1"])
    arrays["obs"][arrays["episode"] == 1] = arrays["obs"][0]
    with pytest.warns(UserWarning, match="1 episodes were left out"):
        assert len(load_arrays(arrays).episodes) == arrays["episode"].max()
    with pytest.raises(InputError, match="no step changes anything"):
        load_arrays({"obs": arrays["obs"][:5].repeat(20, 0), "dones": np.arange(100) % 20 == 19})


def test_a_glitch_and_a_bounce_are_no_resets(load_arrays):
    time = np.arange(400) / 20
    states = np.c_[np.abs(time % 2 - 1), np.sign(time % 2 - 1) + time / 100, np.sin(time)]
    states[::70] += 5
    assert len(load_arrays({"obs": states})) == 399


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        yield tmp_path


@pytest.mark.parametrize(
    ("env", "change", "expected"),
    [
        ("CartPole-v1", lambda seen: seen, None),
        ("CartPole-v1", lambda seen: seen * [1, 1, 57, 1], "Entry 2 .* outside the environment's bounds"),
        ("CartPole-v1", lambda seen: seen * [1, 100, 1, 1], "Most episodes begin with entry 1"),
        (FORAGE, lambda seen: seen, None),
        (FORAGE, lambda seen: 255 - seen, "a mean of channel"),
    ],
)
def test_values_that_the_environment_never_gives(env, change, expected, recorded, here, command):
    arrays = table(recorded[env])
    np.savez("mine.npz", obs=change(arrays["obs"]), episode=arrays["episode"])
    line = f"convert mine.npz --env {env} --out data"
    if expected:
        assert re.search(f"{expected}.*--any-values", command(line, 1).err)
    assert not command(line + " --any-values" * bool(expected)).err


def test_convert_says_what_it_understood(here, command):
    forces = [[0.5], [-2], [0], [1], [0]]
    np.savez(
        "mine.npz",
        obs=np.arange(15).reshape(5, 3) / 15,
        actions=forces,
        rewards=np.arange(5),
        terminals=[0, 0, 1, 0, 0],
    )
    assert command("convert mine.npz --env Pendulum-v1 --out data").out.splitlines() == [
        "3 transitions in 2 episodes, observations (3,), 3 labelled → data",
        "  episodes     1 to 2 steps; endings: 1 terminated, 1 unknown",
        "  observations vectors",
        "  actions      continuous vectors of 1, from -2 to 1",
        "  returns      1 to 3, mean 2",
        "  note         2 steps end an episode and have no next observation, so were left out.",
    ]
    assert Trajectories.load("data").action_space == gym.make("Pendulum-v1").action_space
    assert "recordings' are (3,)" in command("convert mine.npz --env CartPole-v1 --no-actions --out other", 1).err
    assert not (here / "other").exists()


class Delayed(gym.ActionWrapper):
    waiting = 0

    def action(self, action):
        taken, self.waiting = self.waiting, action
        return taken


def test_train_refuses_labels_in_the_wrong_rows_before_it_learns(recorded, here, command, monkeypatch):
    np.savez("late.npz", **table(recorded["CartPole-v1"], 1))
    line = "train --data late.npz --env CartPole-v1 --until data --labels 64 --out run"
    assert "give --action-shift 1" in command(line, 1).err
    assert "late.npz: 600 transitions" in command(f"{line} --action-shift 1").out

    spec = gym.envs.registration.EnvSpec("Delayed-v0", lambda: Delayed(gym.make("CartPole-v1")))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    collect(spec.id, 400, epsilon=1).save("delayed")
    assert "400 transitions" in command(f"train --data delayed --env {spec.id} --until data --labels 64 --out slow").out
