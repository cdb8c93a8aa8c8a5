import gymnasium as gym
import numpy as np
import pytest

from latent_actions import InputError
from latent_actions.envs import CovariateShift, collect, start_states


@pytest.fixture(autouse=True)
def few_states(monkeypatch):
    monkeypatch.setattr(start_states, "ROUNDS", 3)


def starts(env, count, seed=0):
    return np.array([env.reset(seed=None if index else seed)[0] for index in range(count)])


def test_an_environment_is_the_same_under_any_seed_and_sensor_and_unlike_the_next():
    doubled = gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda seen: 2 * seen, None)
    plain = starts(CovariateShift(gym.make("Pendulum-v1"), environments=[0, 2]), 400)
    other = starts(CovariateShift(doubled, environments=[0]), 200, seed=1) / 2
    first, second, again = (part.mean(0) / plain.std(0) for part in (plain[::2], plain[1::2], other))
    assert np.linalg.norm(first - again) < 0.25 < 1 < np.linalg.norm(first - second)


def test_the_dynamics_are_left_alone():
    shifted, plain = CovariateShift(gym.make("CartPole-v1"), episode_steps=None), gym.make("CartPole-v1")
    plain.reset()
    plain.unwrapped.state = shifted.reset(seed=0)[0]
    np.testing.assert_allclose(shifted.step(1)[0], plain.step(1)[0], atol=1e-6)


def test_biased_actions_shift_an_environment_whose_state_cannot_be_set():
    data = collect("LatentActions/PointMass-v0", 100, epsilon=1, shift="auto", environments=[0, 1])
    assert [(e.environment, len(e)) for e in data.episodes[:3]] == [
        ("actions 0", 1),
        ("actions 1", 1),
        ("actions 0", 1),
    ]
    states = np.array([episode.hidden_states[0] for episode in data.episodes])
    assert np.abs((states[::2].mean(0) - states[1::2].mean(0)) / states.std(0)).max() > 0.6


def test_each_of_several_demonstrators_is_an_environment():
    data = collect("CartPole-v1", 40, policy=[lambda _: 0, lambda _: 1], epsilon=0)
    assert {(e.environment, action) for e in data.episodes for action in e.actions} == {(0, 0), (1, 1)}


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("FrozenLake-v1", {"shift": "starts"}, "cannot be set"),
        ("CartPole-v1", {"shift": "sideways"}, "use one of"),
        ("CartPole-v1", {"shift": "actions", "environments": [128]}, "0 to 127"),
        ("CartPole-v1", {"shift": "actions", "env_kwargs": {"max_episode_steps": 1}}, "within one step"),
        ("CartPole-v1", {"shift": "auto", "policy": [len, len]}, "several policies"),
    ],
)
def test_what_cannot_be_shifted_is_refused(env, settings, message):
    with pytest.raises(InputError, match=message):
        collect(env, 4, epsilon=1, **settings)
