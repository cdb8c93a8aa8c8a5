import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from latent_actions import Trajectories
from latent_actions.agents import LatentPPO, evaluate, ground, wrap_env
from latent_actions.data.windows import Windows
from latent_actions.envs import collect
from tests.toy import toy_sizes  # noqa: F401

POINT_MASS, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"
BRIEF = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "seed": 0, "device": "cpu"}
TWO_STEPS = {"action_steps": 2, "policy_steps": 2, "batch_size": 4}
STACKERS = {
    "wrap_env on an Env": lambda model, name: DummyVecEnv([lambda: wrap_env(model, gym.make(name))]),
    "wrap_env on a VecEnv": lambda model, name: wrap_env(model, DummyVecEnv([lambda: gym.make(name)])),
    "the user's VecFrameStack": lambda model, name: VecFrameStack(DummyVecEnv([lambda: gym.make(name)]), 3),
}


@pytest.fixture(scope="module", params=[POINT_MASS, FORAGE], ids=["vectors", "images"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def with_history(name, barely_trained):
    data = collect(name, 64, epsilon=1)
    return barely_trained(data, history=3, **TWO_STEPS).learn_decoder(data, head="code")


@pytest.mark.parametrize("stacker", STACKERS)
def test_the_policy_sees_the_windows_that_it_was_trained_on(stacker, with_history, name):
    actions, plain, stacked = [1, 2, 3, 4], gym.make(name), STACKERS[stacker](with_history, name)
    policy = LatentPPO.from_pretrained(with_history, stacked, **BRIEF).policy
    stacked.seed(7)
    observations = np.concatenate([stacked.reset(), *(stacked.step(np.array([a]))[0].copy() for a in actions)])
    episode = [plain.reset(seed=7)[0], *(plain.step(action)[0] for action in actions)]
    expected = torch.tensor(Windows(Trajectories.from_episodes([episode]), history=3).past(np.arange(4)))
    expected = expected.permute(0, 1, 4, 2, 3) / 255 if name == FORAGE else expected
    torch.testing.assert_close(policy.extract_features(policy.obs_to_tensor(observations[:4])[0]), expected)


def test_a_model_with_history_and_its_agent_play_the_same_episodes(with_history, name):
    agent = LatentPPO.from_pretrained(with_history, name, **BRIEF)
    short = {"env_kwargs": {"max_episode_steps": 16}}
    assert evaluate(agent, name, 3, **short) == evaluate(with_history, name, 3, **short)


def test_predict_forgets_the_history_when_an_episode_starts(with_history, name, frames_of):
    frames = frames_of(collect(name, 6, epsilon=1, seed=1))
    state = with_history.predict(frames[:2])[1]
    state = with_history.predict(frames[4:], state, np.array([True, False]))[1]
    np.testing.assert_array_equal(state[0], frames[[[4, 4], [1, 5]]])


def test_an_environment_that_fits_is_not_wrapped(cart_pole_model):
    env = gym.make("CartPole-v1")
    assert wrap_env(cart_pole_model, env) is env


def dict_cart_pole():
    space = spaces.Dict({"state": spaces.Box(-np.inf, np.inf, (4,)), "leaning": spaces.Discrete(2)})
    env = gym.make("CartPole-v1", max_episode_steps=20)
    return gym.wrappers.TransformObservation(env, lambda x: {"state": x, "leaning": int(x[2] > 0)}, space)


def offset_cart_pole():
    env = gym.make("CartPole-v1", max_episode_steps=20)
    return gym.wrappers.TransformAction(env, lambda action: {-5: 0, -4: 1}[int(action)], spaces.Discrete(2, start=-5))


@pytest.mark.parametrize("history", [1, 2])
@pytest.mark.parametrize(
    "make",
    [lambda: gym.make("FrozenLake-v1"), lambda: gym.make("Blackjack-v1"), dict_cart_pole, offset_cart_pole],
    ids=["Discrete", "Tuple", "Dict", "offset actions"],
)
def test_other_spaces_go_from_recording_to_fine_tuning(make, history, barely_trained):
    data = collect(make(), 100, epsilon=1)
    model = ground(barely_trained(data, history=history, **TWO_STEPS), make(), 16)
    assert all(action in make().action_space for action in model.infer_actions(data))
    agent = LatentPPO.from_pretrained(model, make(), **BRIEF)
    assert evaluate(agent, make(), 3) == evaluate(model, make(), 3)
    agent.learn(8)
