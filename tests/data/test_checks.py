"""Recordings against themselves and against an environment."""

import re
import warnings

import gymnasium as gym
import numpy as np
import pytest

from latent_actions import Trajectories
from latent_actions.envs import collect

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


@pytest.mark.parametrize("env", ["CartPole-v1", "MountainCar-v0", "Pendulum-v1", FORAGE])
def test_actions_in_the_wrong_row_are_named_and_sound_ones_are_not(env, recorded, load_arrays):
    data = recorded[env]
    load_arrays(table(data))
    for shift, side in ((1, "earlier"), (-1, "later")):
        with pytest.warns(UserWarning, match=f"a row {side}.*`action_shift` as {shift}, or as 0"):
            load_arrays(table(data, shift))
    np.testing.assert_array_equal(load_arrays(table(data, 1), action_shift=1).actions, data.actions)
    load_arrays(table(data, 1), action_shift=0)


@pytest.mark.parametrize("env", ["MountainCar-v0", "Pendulum-v1", FORAGE])
def test_unmarked_resets_are_named_by_their_rows(env, recorded, load_arrays):
    arrays = table(recorded[env])
    with pytest.warns(UserWarning, match="jump as a reset does") as caught:
        load_arrays({"obs": arrays["obs"]})
    named = set(map(int, re.findall(r"\d+", str(caught[0].message).split("at row")[1])))
    assert named <= set(np.flatnonzero(np.diff(arrays["episode"])) + 1)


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
    np.savez("mine.npz", obs=change(arrays["obs"][:300]), episode=arrays["episode"][:300])
    complaints = command(f"convert mine.npz --env {env} --out data").err
    assert re.search(expected, complaints) if expected else not complaints


def test_convert_says_what_it_understood(here, command):
    forces = [[0.5], [-2], [0], [1], [0]]
    np.savez("mine.npz", obs=np.zeros((5, 3)), actions=forces, rewards=np.arange(5), terminals=[0, 0, 1, 0, 0])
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


def test_train_learns_from_no_labels_in_the_wrong_rows(recorded, here, command, monkeypatch):
    np.savez("late.npz", **table(recorded["CartPole-v1"], 1))
    command("convert late.npz --out late")
    line = "train --env CartPole-v1 --until data --episodes 1 --force --out run --data"
    for data in ("late.npz", "late"):
        assert re.search("error: .*`action_shift` as 1", command(f"{line} {data} --labels 64", 1).err)
    assert "warning" in command(f"{line} late").err
    printed = command(f"{line} late --labels 64 --action-shift 1 --out shifted")
    assert "late: 600 transitions" in printed.out and "warning" not in printed.err

    spec = gym.envs.registration.EnvSpec("Delayed-v0", lambda: Delayed(gym.make("CartPole-v1")))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    collect(spec.id, 400, epsilon=1).save("delayed")
    command(f"{line} delayed --labels 64 --out slow".replace("CartPole-v1", spec.id))
