import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from latent_actions.envs import collect
from latent_actions.envs.collection import FIRST_EVALUATION_SEED

STEPS, LENGTH = 6000, 50


class Tightrope(gym.Env):
    """A step further than `width` from action 0 is a fall, which ends the episode."""

    observation_space = spaces.Box(0, LENGTH, (1,))

    def __init__(self, width=0.0, reward=1.0, continuous=False, environment=None):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.width, self.reward, self.steps, self.seeds = width, reward, 0, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        self.seeds += [] if seed is None else [seed]
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place, self.steps = self.place + 1, self.steps + 1
        return np.float32([self.place]), self.reward, bool(np.abs(action).max() > self.width), self.place == LENGTH, {}


class Summit(Tightrope):
    """It never ends early. A fall costs the one reward, which comes at the end."""

    def step(self, action):
        self.fallen = bool(self.place and self.fallen) or action != 0
        observation, _, _, ended, info = super().step(action)
        return observation, float(ended and not self.fallen), False, ended, info


def steady(observation):
    return 0


def explored(data):
    return np.concatenate([episode.explored for episode in data.episodes]).mean()


@pytest.fixture
def registered():
    gym.register("Tightrope-v0", Tightrope, disable_env_checker=True)
    yield "Tightrope-v0"
    del gym.registry["Tightrope-v0"]


@pytest.mark.parametrize("reward", [1, 0, -1])
def test_a_fragile_demonstrator_gets_less_noise_and_still_some(reward):
    data = collect(Tightrope(reward=reward), STEPS, policy=steady)
    assert len(data) / len(data.episodes) > LENGTH / 3
    assert 0.005 < explored(data) < 0.12


def test_the_return_counts_where_episodes_are_all_as_long():
    data = collect(Summit(), STEPS, policy=steady)
    assert np.mean([episode.rewards.sum() for episode in data.episodes]) > 1 / 3
    assert explored(data) > 0.005


def test_continuous_noise_is_lowered_alike():
    data = collect(Tightrope(width=0.1, continuous=True), STEPS, policy=steady)
    assert data.actions.std() == pytest.approx(0.03, rel=0.1)


def test_a_demonstrator_that_bears_no_noise_gets_none():
    assert not collect(Tightrope(width=1e-4, continuous=True), 2000, policy=steady).actions.any()


@pytest.mark.parametrize(("env", "policy"), [("CartPole-v1", None), (Tightrope(width=1, reward=0), steady)])
def test_a_demonstrator_that_bears_the_usual_noise_is_recorded_as_if_that_were_given(env, policy, frames_of):
    tried, given = (collect(env, 2000, policy=policy, **noise) for noise in ({}, {"epsilon": 0.3}))
    np.testing.assert_array_equal(tried.actions, given.actions)
    np.testing.assert_array_equal(frames_of(tried), frames_of(given))


def test_a_given_noise_is_taken_without_a_trial():
    env = Tightrope()
    assert explored(collect(env, 2000, policy=steady, epsilon=0.3)) == pytest.approx(0.3, abs=0.04)
    assert env.steps == 2000


def test_the_trial_is_short_and_keeps_to_training_seeds():
    env = Tightrope()
    collect(env, STEPS, policy=steady)
    assert STEPS < env.steps < 1.25 * STEPS
    assert max(env.seeds) < FIRST_EVALUATION_SEED


def test_a_vector_environment_is_tried_too():
    assert explored(collect(SyncVectorEnv([Tightrope] * 2), STEPS, policy=steady)) < 0.12


def test_every_seed_gets_the_same_noise_and_is_told_so(capsys):
    said = set()
    for seed in range(3):
        collect(Tightrope(), 3000, policy=steady, seed=seed, progress=True)
        said.add(capsys.readouterr().out)
    (line,) = said
    assert line.startswith("Recording with epsilon 0.") and "0.3 cost the demonstrator too much" in line


def test_shifted_environments_share_one_noise(registered, capsys):
    collect(registered, 3000, policy=steady, environments=[0, 1, 2], progress=True)
    assert capsys.readouterr().out.count("Recording with") == 1
