import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env

from latent_actions import InputError
from latent_actions.agents import evaluate
from latent_actions.agents.evaluation.evaluate import Evaluation

POINT_MASS = "LatentActions/PointMass-v0"


@pytest.mark.parametrize("agent", ["random", lambda observation: 1])
def test_episodes_follow_from_the_seed_however_the_environment_is_given(agent):
    by_name = evaluate(agent, POINT_MASS, 30)
    assert by_name == evaluate(agent, gym.make(POINT_MASS), 30)
    assert len(set(by_name.returns)) == 30
    assert not set(by_name.returns) & set(evaluate(agent, POINT_MASS, 30, seed=1).returns)


def test_sampled_acting_repeats_and_differs_from_greedy(point_mass_model):
    first, again = (evaluate(point_mass_model, POINT_MASS, 3, deterministic=False) for _ in range(2))
    assert first == again != evaluate(point_mass_model, POINT_MASS, 3)


def test_a_vec_env_plays_the_same_first_episodes(point_mass_model):
    found = evaluate(point_mass_model, make_vec_env(lambda: gym.make(POINT_MASS), 3), 3)
    assert found.returns == pytest.approx(evaluate(point_mass_model, POINT_MASS, 3).returns, abs=1e-4)


@pytest.mark.parametrize("what", ["a reward", "an observation"])
@pytest.mark.parametrize("vectorised", [False, True])
def test_what_is_not_a_number_is_refused(what, vectorised):
    class Breaks(gym.Wrapper):
        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            return (observation, np.nan, *rest) if what == "a reward" else (observation * np.nan, reward, *rest)

    env = make_vec_env(lambda: Breaks(gym.make(POINT_MASS))) if vectorised else Breaks(gym.make(POINT_MASS))
    for agent in (A2C("MlpPolicy", POINT_MASS, device="cpu"), *["random"] * (not vectorised)):
        with pytest.raises(InputError, match=f"{what} that is NaN"):
            evaluate(agent, env, 1)


def test_the_interval_is_students():
    assert Evaluation((1.0, 2.0, 3.0), (1, 1, 1)).interval == pytest.approx((-0.484, 4.484), abs=1e-3)
    assert Evaluation((1.0,), (1,)).interval == (1, 1)
