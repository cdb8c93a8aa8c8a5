import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from latent_actions import EBVAE, InputError, Trajectories
from latent_actions.agents import EncoderExtractor, VecEncodeObservation
from latent_actions.ebvae import EncodeObservation, VectorEncodeObservation
from latent_actions.envs import collect

POINT_MASS, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"
SMALL = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "device": "cpu", "seed": 0}


@pytest.fixture(scope="module")
def encoders():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The environments are too alike")
        return {
            name: EBVAE(steps=4, width=16, flow_layers=1, restarts=1, device="cpu").learn(
                collect(name, 150, environments=range(3))
            )
            for name in (POINT_MASS, FORAGE)
        }


def features(policy, observations):
    with torch.no_grad():
        return policy.extract_features(policy.obs_to_tensor(observations)[0], policy.features_extractor).numpy()


def as_dict(env):
    half = gym.spaces.Box(-np.inf, np.inf, (6,), np.float32)
    return gym.wrappers.TransformObservation(env, lambda o: {"a": o[:6], "b": o[6:]}, gym.spaces.Dict(a=half, b=half))


@pytest.mark.parametrize(("name", "wrap"), [(POINT_MASS, None), (FORAGE, None), (POINT_MASS, as_dict)])
def test_every_route_gives_the_same_code(name, wrap, encoders):
    def make():
        return wrap(gym.make(name)) if wrap else gym.make(name)

    encoder = encoders[name]
    copies = VecEncodeObservation(DummyVecEnv([make] * 2), encoder)
    copies.seed(3)
    agent = PPO(
        "MlpPolicy" if wrap is None else "MultiInputPolicy",
        make(),
        policy_kwargs=EncoderExtractor.policy_kwargs(encoder),
        **SMALL,
    )
    found = [
        EncodeObservation(make(), encoder).reset(seed=3)[0],
        VectorEncodeObservation(SyncVectorEnv([make] * 2), encoder).reset(seed=3)[0][0],
        copies.reset()[0],
        features(agent.policy, make().reset(seed=3)[0])[0],
    ]
    np.testing.assert_allclose(found, [encoder.encode(gym.make(name).reset(seed=3)[0])] * 4, atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*(infinity|different from the unwrapped)")
def test_the_wrapper_passes_the_checker_and_its_spec_round_trips(encoders, tmp_path):
    encoders[POINT_MASS].save(tmp_path)
    saved, live = (EncodeObservation(gym.make(POINT_MASS), source) for source in (tmp_path, encoders[POINT_MASS]))
    check_env(saved, skip_render_check=True)
    for spec in (EnvSpec.from_json(saved.spec.to_json()), live.spec):
        np.testing.assert_array_equal(gym.make(spec).reset(seed=1)[0], saved.reset(seed=1)[0])


def test_last_observations_are_encoded_too(encoders):
    def make():
        return gym.make(POINT_MASS, max_episode_steps=1)

    encoder = encoders[POINT_MASS]
    single, copies = EncodeObservation(make(), encoder), VecEncodeObservation(DummyVecEnv([make]), encoder)
    vector = VectorEncodeObservation(SyncVectorEnv([make], autoreset_mode=AutoresetMode.SAME_STEP), encoder)
    single.reset(seed=0), vector.reset(seed=0), copies.seed(0), copies.reset()
    last = single.step(1)[0]
    np.testing.assert_array_equal(vector.step([1])[4]["final_obs"][0], last)
    np.testing.assert_array_equal(copies.step(np.array([1]))[3][0]["terminal_observation"], last)
    inner = vector.env
    del vector
    assert not inner.closed


@pytest.mark.filterwarnings("ignore:The environments are too alike")
@pytest.mark.parametrize("name", [POINT_MASS, FORAGE])
def test_every_route_keeps_a_history_within_each_episode(name):
    def make():
        return gym.make(name, max_episode_steps=2)

    settings = {"family": "tilted", "history": 2, "steps": 2, "width": 8, "restarts": 1, "device": "cpu"}
    encoder = EBVAE(2, **settings).learn(collect(name, 150, environments=range(3)))
    env = make()
    episodes = [[env.reset(seed=seed)[0], env.step(1)[0], env.step(1)[0]] for seed in (0, None)]
    codes = [e.observations for e in encoder.encode_episodes(Trajectories.from_episodes(episodes)).episodes]
    expected, close = np.concatenate(codes)[:5], partial(np.testing.assert_allclose, atol=1e-3, rtol=1e-3)
    close(encoder.encode(episodes[0][1:]), expected[2])

    single = EncodeObservation(make(), encoder)
    close([single.reset(seed=0)[0], single.step(1)[0], single.step(1)[0], single.reset()[0]], expected[:4])
    vector = VectorEncodeObservation(SyncVectorEnv([make]), encoder)
    close([vector.reset(seed=0)[0][0], *(vector.step([1])[0][0] for _ in range(4))], expected)
    copies = VecEncodeObservation(DummyVecEnv([make]), encoder)
    copies.seed(0), copies.reset()
    steps = [copies.step(np.array([1])) for _ in range(3)]
    close([steps[1][3][0]["terminal_observation"], steps[1][0][0], steps[2][0][0]], expected[2:])
    stacked = VecFrameStack(DummyVecEnv([make]), 2)
    agent = PPO("MlpPolicy", stacked, policy_kwargs=EncoderExtractor.policy_kwargs(encoder), **SMALL)
    stacked.seed(0)
    close([features(agent.policy, seen)[0] for seen in (stacked.reset(), stacked.step([1])[0])], expected[:2])


@pytest.mark.parametrize("trainable", [False, True])
def test_an_extractor_moves_only_if_trainable_and_is_saved_with_the_agent(trainable, encoders, tmp_path):
    encoder, observation = encoders[POINT_MASS], gym.make(POINT_MASS).reset(seed=0)[0]
    options = EncoderExtractor.policy_kwargs(encoder, trainable=trainable)
    before = encoder.encode(observation)
    agent = PPO("MlpPolicy", POINT_MASS, policy_kwargs=options, **SMALL).learn(32)
    after = features(agent.policy, observation)
    assert np.allclose(after, before, atol=1e-6) != trainable
    np.testing.assert_array_equal(encoder.encode(observation), before)
    agent.save(tmp_path / "agent")
    np.testing.assert_array_equal(features(PPO.load(tmp_path / "agent", device="cpu").policy, observation), after)


def test_an_off_policy_agent_has_the_encoder_in_both_networks(encoders):
    encoder, observation = encoders[POINT_MASS], gym.make(POINT_MASS).reset(seed=0)[0]
    options = {"policy_kwargs": EncoderExtractor.policy_kwargs(encoder), "learning_starts": 8, "buffer_size": 64}
    agent = DQN("MlpPolicy", POINT_MASS, device="cpu", **options).learn(32)
    for network in (agent.q_net, agent.q_net_target):
        np.testing.assert_allclose(features(network, observation)[0], encoder.encode(observation), atol=1e-5)


def test_the_wrong_observations_are_refused_at_once(encoders):
    encoder = encoders[POINT_MASS]
    with pytest.raises(InputError, match="shape"):
        EncodeObservation(gym.make("CartPole-v1"), encoder)
    with pytest.raises(InputError, match="norm_obs=False"):
        VecEncodeObservation(VecNormalize(DummyVecEnv([lambda: gym.make(POINT_MASS)])), encoder)
    with pytest.raises(InputError, match="trained EBVAE"):
        EncodeObservation(gym.make(POINT_MASS), None)
