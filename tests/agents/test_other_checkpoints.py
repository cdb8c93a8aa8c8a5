"""Checkpoints that others trained: any algorithm, old versions, and what the RL Zoo leaves beside them."""

import base64
import io
import json
import pickle
import sys
import zipfile
from collections import OrderedDict
from types import ModuleType

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from latent_actions import InputError, Trajectories
from latent_actions.agents import evaluate, load_agent, load_demonstrator
from latent_actions.agents.checkpoints.checkpoint import Checkpoint
from latent_actions.agents.checkpoints.playing import Playing
from latent_actions.envs import collect

CHOOSING, PUSHING = "LatentActions/PointMass-v0", "LatentActions/PointMassContinuous-v0"
TIME_FEATURE = "sb3_contrib.common.wrappers.TimeFeatureWrapper"


def expert(algorithm, env, policy="MlpPolicy", **options):
    """Its weights are large and random, so that what it does depends on all that it sees."""
    options = {"policy_kwargs": {"net_arch": [8]}} | options
    model = algorithm(policy, env, seed=0, device="cpu", **options)
    for name, weights in model.policy.named_parameters():
        torch.nn.init.normal_(weights, std=0 if "bias" in name else 0.5)
    return model


def own_actions(model, episode):
    """In Stable-Baselines3's own loop."""
    state, actions = None, []
    for observation in episode.observations[:-1]:
        action, state = model.predict(observation, state, np.array([state is None]), deterministic=True)
        actions.append(action)
    return np.array(actions)


def assert_demonstrates(path, model, name):
    data = collect(gym.make_vec(name, 8), 48, policy=load_demonstrator(path), epsilon=0)
    for episode in data.episodes:
        np.testing.assert_allclose(episode.actions, own_actions(model, episode), atol=1e-4)
    assert len(np.unique(data.actions)) > 1


@pytest.mark.parametrize(
    ("algorithm", "name", "options"),
    [
        (QRDQN, CHOOSING, {"policy_kwargs": {"net_arch": [], "n_quantiles": 3}}),
        (TRPO, CHOOSING, {}),
        (ARS, CHOOSING, {}),
        (RecurrentPPO, CHOOSING, {"policy": "MlpLstmPolicy", "policy_kwargs": {"lstm_hidden_size": 8}}),
        (PPO, PUSHING, {"use_sde": True}),
        *((algorithm, PUSHING, {}) for algorithm in (SAC, TD3, DDPG, TQC, CrossQ)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_any_algorithms_checkpoint_plays_as_the_model_did(algorithm, name, options, tmp_path):
    model = expert(algorithm, name, **options)
    model.save(path := tmp_path / "expert.zip")
    assert_demonstrates(path, model, name)
    own = collect(name, 16, policy=model, epsilon=0).episodes[0]
    agent = load_agent(path, device="cpu")
    np.testing.assert_array_equal(own_actions(agent, own), own_actions(model, own))
    assert evaluate(agent, name, 3).returns == pytest.approx(evaluate(model, gym.make(name), 3).returns, abs=1e-3)
    if algorithm is not PPO:
        with pytest.raises(InputError, match="does not say which algorithm"):
            load_agent(path, name)


class Masked(gym.Wrapper):
    """Allows two actions that change with every step, and says which by a method or in the info."""

    def __init__(self, by_method):
        super().__init__(gym.make(CHOOSING))
        self.time = 0
        if by_method:
            self.action_masks = self.allowed

    def allowed(self):
        return np.roll([True, True, False, False, False], self.time)

    def info(self):
        return {} if hasattr(self, "action_masks") else {"action_mask": self.allowed()}

    def reset(self, **options):
        self.time = 0
        return self.env.reset(**options)[0], self.info()

    def step(self, action):
        assert self.allowed()[action]
        self.time += 1
        return *self.env.step(action)[:4], self.info()


@pytest.mark.parametrize("by_method", [True, False])
def test_masks_hold_even_under_noise(by_method, tmp_path):
    expert(MaskablePPO, Masked(True)).save(path := tmp_path / "expert.zip")
    for noise in ({"epsilon": 0.5}, {"temperature": 100}):
        assert len(set(collect(Masked(by_method), 40, policy=load_demonstrator(path), **noise).actions)) == 5
    assert evaluate(load_agent(path), Masked(by_method), 2, deterministic=False).lengths == (16, 16)
    with pytest.raises(InputError, match="trained with action masks"):
        evaluate(load_agent(path), CHOOSING, 1)


def test_a_replay_buffer_waits_until_training_needs_it(tmp_path, monkeypatch):
    expert(DQN, CHOOSING, buffer_size=5000).save(path := tmp_path / "expert.zip")
    sizes, build = [], ReplayBuffer.__init__
    monkeypatch.setattr(ReplayBuffer, "__init__", lambda *a, **k: sizes.append(a[1]) or build(*a, **k))
    evaluate(load_demonstrator(path), CHOOSING, 1)
    evaluate(agent := load_agent(path), CHOOSING, 1)
    assert sizes == [1]
    agent.set_env(gym.make(CHOOSING))
    assert (agent.learn(8).replay_buffer.size(), sizes) == (8, [1, 5000])


def serialised(value):
    return {":type:": str(type(value)), ":serialized:": base64.b64encode(pickle.dumps(value)).decode()}


def test_a_checkpoint_from_the_time_of_gym_plays(tmp_path, monkeypatch):
    model = expert(PPO, CHOOSING, policy_kwargs={"net_arch": [8, 6]})
    model.save(path := tmp_path / "expert.zip")
    with zipfile.ZipFile(path) as archive:
        fields = json.loads(archive.read("data"))
    with monkeypatch.context() as patch:
        for name in ("gym", "gym.spaces"):
            patch.setitem(sys.modules, name, old := ModuleType(name))
        for key in ("observation_space", "action_space"):
            space = getattr(model, key)
            setattr(old, type(space).__name__, kind := type(type(space).__name__, (), {"__module__": "gym.spaces"}))
            vars(stored := kind()).update({k: v for k, v in vars(space).items() if k != "start"})
            fields[key] = serialised(stored)
    # The first layer was shared, and a schedule is bytecode of another Python.
    fields |= {"policy_kwargs": {"net_arch": [8, {"pi": [6], "vf": [6]}]}, "lr_schedule": {":serialized:": "AAAA"}}
    weights = {
        name.replace("policy_net.0", "shared_net.0").replace("_net.2", "_net.0"): tensor
        for name, tensor in model.policy.state_dict().items()
        if "mlp_extractor.value_net.0" not in name
    }
    torch.save(weights, content := io.BytesIO())
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", json.dumps(fields))
        archive.writestr("policy.pth", content.getvalue())
    assert_demonstrates(path, model, CHOOSING)
    assert evaluate(load_agent(path), CHOOSING, 2) == evaluate(model, CHOOSING, 2)


def normalised(make):
    env = VecNormalize(DummyVecEnv([make]))
    env.obs_rms.update(np.random.default_rng(0).normal(0.5, 0.2, (9, *env.observation_space.shape)))
    env.training = False
    return env


def test_statistics_beside_a_checkpoint_are_used_or_missed(tmp_path):
    env = normalised(lambda: gym.make(CHOOSING))
    model = expert(A2C, env, learning_rate=0).learn(5)
    model.save(path := tmp_path / "expert.zip")
    expected = evaluate(model, env, 1).mean
    for agent in (load_agent(path), load_demonstrator(path)):
        with pytest.raises(InputError, match="save its statistics beside it"):
            evaluate(agent, CHOOSING, 1)
    env.save(tmp_path / "vecnormalize.pkl")
    for agent in (model, load_agent(path), load_demonstrator(path)):
        for played in (CHOOSING, env):
            assert evaluate(agent, played, 1).mean == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match=r"VecNormalize\.load"):
        load_agent(path, CHOOSING)
    assert load_agent(path, env).learn(5).num_timesteps == 5


def zoo_folder(folder, model, **config):
    """As `rl_zoo3.train` writes it."""
    (records := folder / "PointMass-v0").mkdir(parents=True)
    model.save(folder / "PointMass-v0.zip")
    model.save(folder / "best_model.zip")
    (records / "args.yml").write_text(yaml.dump(OrderedDict(env=CHOOSING, env_kwargs={"sensor_seed": 3})))
    (records / "config.yml").write_text(yaml.dump(OrderedDict(config)))
    return records


def test_a_zoo_folder_plays_behind_its_wrappers_statistics_and_stack(command, tmp_path):
    env = VecFrameStack(normalised(lambda: TimeFeatureWrapper(gym.make(CHOOSING, sensor_seed=3))), 2)
    model = expert(PPO, env)
    records = zoo_folder(tmp_path / "zoo", model, normalize=True, frame_stack=2, env_wrapper=TIME_FEATURE)
    assert "save its statistics" in command("evaluate zoo", status=1).err
    env.venv.save(records / "vecnormalize.pkl")
    expected = evaluate(model, env, 1).mean
    assert f"return {expected:.1f}" in command("evaluate zoo --episodes 1").out
    settings = {"sensor_seed": 3}
    for source in ("zoo", "zoo/best_model.zip"):
        assert evaluate(load_agent(source), CHOOSING, 1, env_kwargs=settings).mean == pytest.approx(expected, abs=1e-4)

    command(
        f"collect --env {CHOOSING} --env-kwargs '{json.dumps(settings)}' --policy zoo --epsilon 0 --steps 32 --out d"
    )
    data = Trajectories.load("d")
    assert data.observation_shape == (12,) and len(set(data.actions)) > 1
    for episode in data.episodes:
        frames = env.venv.normalize_obs(np.c_[episode.observations, 1 - np.arange(17) / 16])
        seen = np.c_[np.r_[np.zeros((1, 13)), frames[:-2]], frames[:-1]]
        np.testing.assert_array_equal(episode.actions, model.predict(seen, deterministic=True)[0])


def test_a_wrapper_that_changes_the_steps_belongs_in_the_environment(tmp_path):
    def skip():
        return gym.wrappers.MaxAndSkipObservation(gym.make(CHOOSING), skip=2)

    def make():
        return TimeFeatureWrapper(skip())

    model, skipping = expert(PPO, make()), {"gymnasium.wrappers.MaxAndSkipObservation": {"skip": 2}}
    zoo_folder(tmp_path, model, env_wrapper=[skipping, TIME_FEATURE])
    with pytest.raises(InputError, match=r"MaxAndSkipObservation.*module:factory"):
        evaluate(load_agent(tmp_path), CHOOSING, 1)
    for env in (make(), skip()):
        assert evaluate(load_agent(tmp_path), env, 2) == evaluate(model, make(), 2)


def test_a_wrapper_that_keeps_the_shape_is_applied_too(tmp_path):
    def make():
        return gym.wrappers.DelayObservation(gym.make(CHOOSING), delay=3)

    model = expert(PPO, make())
    zoo_folder(tmp_path, model, env_wrapper={"gymnasium.wrappers.DelayObservation": {"delay": 3}})
    assert evaluate(load_agent(tmp_path), CHOOSING, 2) == evaluate(model, make(), 2) != evaluate(model, CHOOSING, 2)
    with pytest.raises(InputError, match=r"DelayObservation; to train it further"):
        load_agent(tmp_path, CHOOSING)
    assert type(load_agent(tmp_path, make())) is PPO


def test_the_zoos_vector_wrappers_are_applied_or_refused(tmp_path):
    model = expert(PPO, env := VecFrameStack(DummyVecEnv([lambda: gym.make(CHOOSING)]), 2))
    stack = {"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": 2}}
    zoo_folder(tmp_path / "known", model, vec_env_wrapper=[stack, "stable_baselines3.common.vec_env.VecMonitor"])
    assert evaluate(load_agent(tmp_path / "known"), CHOOSING, 1).mean == pytest.approx(evaluate(model, env, 1).mean)
    zoo_folder(tmp_path / "other", model, vec_env_wrapper=[stack, "theirs.VecBlur"])
    with pytest.raises(InputError, match=r"theirs\.VecBlur"):
        evaluate(load_agent(tmp_path / "other"), CHOOSING, 1)


def test_the_settings_in_a_zoo_folders_config_come_first(command, tmp_path):
    zoo_folder(tmp_path / "zoo", expert(PPO, CHOOSING), env_kwargs={"max_episode_steps": 3})
    for options in ("", "--env LatentActions/PointMass-v0"):
        command(f"evaluate zoo --episodes 1 --csv out.csv {options}")
        assert (tmp_path / "out.csv").read_text().endswith(",3\n")


def test_state_dependent_noise_is_the_trained_policys_and_drawn_anew(tmp_path):
    model = expert(PPO, PUSHING, use_sde=True)
    torch.nn.init.constant_(model.policy.log_std, -12)
    model.save(path := tmp_path / "quiet.zip")
    quiet, state = load_demonstrator(path).checkpoint, np.full(12, 0.01, np.float32)
    np.testing.assert_allclose(quiet.predict(state)[0], model.predict(state, deterministic=True)[0], atol=1e-3)
    torch.nn.init.constant_(model.policy.log_std, 0)
    model.policy.reset_noise()
    assert evaluate(model, PUSHING, 2, deterministic=False) == evaluate(model, PUSHING, 2, deterministic=False)
    playing, copies = Playing(Checkpoint.of(model), [gym.make(PUSHING)]), np.arange(1)
    first, second = (playing.act([state], [], np.ones(1, bool), copies, False) for _ in range(2))
    assert (first != second).any()


def test_a_download_that_broke_off_is_called_incomplete(tmp_path):
    expert(PPO, CHOOSING).save(path := tmp_path / "expert.zip")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="damaged or incomplete"):
        load_demonstrator(path)
    with pytest.raises(InputError, match=r"absent\.zip is neither"):
        load_demonstrator(tmp_path / "absent.zip")
