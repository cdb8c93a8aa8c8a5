"""What was done to the recordings travels with the model, and is done to the environment too."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from latent_actions import LAPO, InputError, Trajectories
from latent_actions.agents import LatentPPO, evaluate, ground, wrap_env
from latent_actions.data.capture import Capture
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.envs import collect

FORAGE = "LatentActions/Forage-v0"
BRIEF = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "validate_every": 0, "seed": 0, "device": "cpu"}
TWO_STEPS = {"action_steps": 2, "policy_steps": 2, "batch_size": 4}
FILMED = Capture("frames", (), (256, 256, 3), (0, 64, 128, 192), (16, 24), frame_skip=2, action_repeat=2)
CROPPED = Capture("observations", (), (64, 64, 3), (0, 16, 32, 48), (16, 24))


def forage(**settings):
    return gym.make(FORAGE, max_episode_steps=8, **settings)


@pytest.fixture(scope="module")
def learned(barely_trained):
    def learn(capture, **settings):
        episodes = collect(FORAGE, 48, epsilon=1).episodes
        data = Trajectories((replace(e, observations=CROPPED.fit(e.observations)) for e in episodes), capture=capture)
        return barely_trained(data, dynamics="sprite", **TWO_STEPS, **settings).learn_decoder(data, head="code")

    return learn


@pytest.fixture(scope="module")
def filmed(learned):
    return learned(FILMED)


def test_wrap_env_renders_crops_resizes_and_repeats_once(filmed, tmp_path):
    filmed.save(tmp_path)
    env, plain = wrap_env(tmp_path, wrap_env(tmp_path, forage(render_mode="rgb_array"))), forage()
    env.reset(seed=3), plain.reset(seed=3)
    for action in (1, 3, 3, 2):
        found, expected = env.step(action), [plain.step(action) for _ in range(2)]
        assert np.abs(found[0] - expected[1][0][:32, 16:].reshape(16, 2, 24, 2, 3).mean((1, 3))).max() <= 1
        assert found[1:4] == (expected[0][1] + expected[1][1], *expected[1][2:4])
    assert found[3]


def test_an_id_is_enough_for_grounding_fine_tuning_and_evaluation(filmed, tmp_path):
    filmed.save(tmp_path)
    model, short = ground(LAPO.load(tmp_path), FORAGE, 12), {"env_kwargs": {"max_episode_steps": 8}}
    agent = LatentPPO.from_pretrained(model, FORAGE, **BRIEF)
    assert evaluate(agent, FORAGE, 2, **short) == evaluate(model, FORAGE, 2, **short)
    assert evaluate(model, FORAGE, 2, **short).lengths == (4, 4)
    agent.learn(8)


def test_environments_that_cannot_supply_frames_are_told_how(filmed):
    with pytest.raises(InputError, match="render_mode='rgb_array'"):
        wrap_env(filmed, forage())
    with pytest.raises(InputError, match="each copy"):
        wrap_env(filmed, DummyVecEnv([lambda: forage(render_mode="rgb_array")]))
    with pytest.raises(InputError, match="a single one"):
        ground(filmed, gym.make_vec(FORAGE, 2))
    copies = DummyVecEnv([lambda: wrap_env(filmed, forage(render_mode="rgb_array"))])
    assert wrap_env(filmed, copies) is copies


@pytest.mark.parametrize("history", [1, 2])
def test_a_plain_ppo_crops_and_resizes_the_environments_own_observations(history, learned, tmp_path):
    model, copies = learned(CROPPED, history=history), DummyVecEnv([forage])
    agent = LatentPPO.from_pretrained(model, copies, **BRIEF)
    agent.save(tmp_path / "agent")
    policy, observation = PPO.load(tmp_path / "agent", device="cpu").policy, wrap_env(model, copies).reset()
    assert observation.shape == (1, 64, 64, 3 * history)
    expected = torch.tensor(CROPPED.fit(observation[..., -3:])).permute(0, 3, 1, 2) / 255
    for frame in policy.extract_features(policy.obs_to_tensor(observation)[0]).unbind(1):
        torch.testing.assert_close(frame, expected)
    assert (
        model.predict(observation[0, ..., -3:], deterministic=True)[0]
        == policy.predict(observation, None, None, True)[0]
    )
    assert evaluate(LatentPPO.from_pretrained(model, forage(), **BRIEF), forage(), 2) == evaluate(model, forage(), 2)


def small_forage(depth=False):
    space = spaces.Box(2, 3, (16, 24), np.float32) if depth else spaces.Box(0, 255, (16, 24, 3), np.uint8)

    def seen(frame):
        small = CROPPED.fit(frame[None])[0]
        return 2 + small[..., 0] / np.float32(255) if depth else small

    return gym.wrappers.TransformObservation(forage(), seen, space)


def test_depth_is_scaled_for_the_agent_as_it_was_for_the_recordings(barely_trained, tmp_path):
    env = small_forage(depth=True)
    frames = np.array([env.reset(seed=seed)[0] for seed in range(40)])
    np.savez(tmp_path / "depth.npz", obs=frames, dones=np.arange(40) % 10 == 9)
    data = Trajectories.load(tmp_path / "depth.npz", value_range=(2, 3))
    model = ground(barely_trained(data, **TWO_STEPS), env, 12)
    agent = LatentPPO.from_pretrained(model, env, **BRIEF)
    expected = torch.tensor(data.episodes[0].observations).permute(0, 3, 1, 2) / 255
    assert agent.observation_space == env.observation_space
    torch.testing.assert_close(agent.policy.frames(agent.policy.obs_to_tensor(frames[:10])[0])[:, 0], expected)
    np.testing.assert_array_equal(model.preprocessing.adapt(frames[:10]), data.episodes[0].observations[..., 0])
    assert evaluate(agent, env, 2) == evaluate(model, env, 2)


def test_a_policy_from_stacks_acts_on_stacks_and_on_single_frames(barely_trained, tmp_path):
    stacked = gym.wrappers.FrameStackObservation(small_forage(), 4)
    ground(barely_trained(collect(stacked, 48, epsilon=1), **TWO_STEPS), stacked, 12).save(tmp_path)
    model = LAPO.load(tmp_path)
    agent = LatentPPO.from_pretrained(model, stacked, **BRIEF)
    stacked.reset(seed=0)
    stack = [stacked.step(action)[0] for action in (1, 2, 3)][-1]
    expected = torch.tensor(stack).permute(0, 3, 1, 2) / 255
    torch.testing.assert_close(agent.policy.frames(agent.policy.obs_to_tensor(stack)[0])[0], expected)
    action, (earlier,) = model.predict(stack, deterministic=True)
    assert action == agent.predict(stack, deterministic=True)[0]
    np.testing.assert_array_equal(earlier[0], stack[1:])
    assert evaluate(agent, stacked, 4) == evaluate(model, stacked, 4) == evaluate(model, small_forage(), 4)


def keyed_cart_pole():
    line = spaces.Box(-np.inf, np.inf, (2,))
    space = spaces.Dict({"pole": line, "cart": line, "clock": spaces.Discrete(3)})
    env = gym.make("CartPole-v1", max_episode_steps=20)
    return gym.wrappers.TransformObservation(env, lambda x: {"cart": x[:2], "pole": x[2:], "clock": 0}, space)


@pytest.mark.parametrize("history", [1, 2])
def test_chosen_keys_are_joined_in_their_own_order(history, barely_trained, cart_pole, frames_of):
    swapped = (replace(e, observations=e.observations[:, [2, 3, 0, 1]]) for e in cart_pole.episodes[:3])
    data = Trajectories(swapped, capture=Capture(keys=("pole", "cart")))
    model = ground(barely_trained(data, history=history, **TWO_STEPS), keyed_cart_pole(), 16)
    agent = LatentPPO.from_pretrained(model, keyed_cart_pole(), **BRIEF)
    assert isinstance(agent.observation_space, spaces.Dict) == (history == 1)
    assert evaluate(agent, keyed_cart_pole(), 3) == evaluate(model, keyed_cart_pole(), 3)
    for frames in (frames_of(data)[0], frames_of(data)[:1], frames_of(data)[:9]):
        keyed = {"pole": frames[..., :2], "cart": frames[..., 2:]}
        found, expected = (model.predict(given, deterministic=True)[0] for given in (keyed, frames))
        np.testing.assert_array_equal(found, expected, strict=True)
    agent.learn(8)


def test_a_window_cut_from_a_screen_recording_is_not_cropped_again():
    screen = Capture("frames", (), (90, 160, 3), (10, 20, 40, 40), (16, 16))
    assert (screen.window(180, 320), screen.window(64, 64)) == ((20, 40, 80, 80), None)
    with pytest.raises(InputError, match="proportions"):
        screen.window(40, 120)


def test_a_record_without_a_capture_changes_nothing():
    stored = {"observation_shape": [64, 64, 3], "history": 1, "image_size": [64, 64]}
    assert Preprocessing.from_json(stored) == Preprocessing.for_observations((64, 64, 3))
