"""A run scores its demonstrator as it recorded it: at its temperature, and without any added noise."""

import sys
from types import ModuleType

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO

from latent_actions import Trajectories
from latent_actions.agents import train
from tests.toy import toy_sizes  # noqa: F401

LENGTH = 40


class Levers(gym.Env):
    """The second lever pays 1."""

    observation_space, action_space = spaces.Box(0, LENGTH, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time]), float(action), False, self.time == LENGTH, {}


class Model:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return np.ones(np.shape(observation)[:-1], int), None


@pytest.fixture
def policy(request, tmp_path, monkeypatch):
    """Each scores the second lever higher than the first by 1."""
    module = ModuleType("levers")
    module.Levers, module.model, module.function = Levers, Model, lambda: lambda observation: [0.0, 1.0]
    monkeypatch.setitem(sys.modules, "levers", module)
    if isinstance(request.param, str):
        return request.param
    agent = request.param("MlpPolicy", Levers(), device="cpu", policy_kwargs={"net_arch": []})
    last = agent.policy.action_net if request.param is PPO else agent.q_net.q_net[-1]
    last.load_state_dict({"weight": torch.zeros(2, 1), "bias": torch.tensor([0.0, 1.0])})
    agent.save(tmp_path / "expert.zip")
    return tmp_path / "expert.zip"


def run_of(policy, out, **noise):
    brief = {"steps": 600, "method": "bc-all", "finetune_steps": 0, "episodes": 15, "device": "cpu"}
    return train(env="levers:Levers", policy=policy, out=out, **brief, **noise)


@pytest.mark.parametrize("policy", ["levers:function", "levers:model", PPO, DQN], indirect=True)
def test_a_sampling_demonstrator_is_scored_at_its_temperature(policy, tmp_path, no_report):
    run, chance = run_of(policy, tmp_path / "run", temperature=2.0), 1 / (1 + np.exp(-1 / 2))
    assert Trajectories.load(run.path / "data").actions.mean() == pytest.approx(chance, abs=0.06)
    assert run.metrics["returns"]["demonstrator"]["mean"] / LENGTH == pytest.approx(chance, abs=0.06)


@pytest.mark.parametrize("policy", ["levers:function"], indirect=True)
def test_added_noise_is_left_out_of_the_score(policy, tmp_path, no_report):
    assert run_of(policy, tmp_path / "run", epsilon=0.5).metrics["returns"]["demonstrator"]["mean"] == LENGTH
