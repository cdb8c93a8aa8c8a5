from dataclasses import replace

import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO

from latent_actions import InputError
from latent_actions.agents import evaluate, load_agent, load_demonstrator
from latent_actions.agents.actors import actor_of
from latent_actions.agents.sb3.checkpoints import build_agent, read_agent, save_agent
from latent_actions.envs import collect


@pytest.mark.parametrize(("algorithm", "options"), [(PPO, {}), (A2C, {}), (DQN, {"buffer_size": 10})])
def test_a_checkpoint_is_a_demonstrator(algorithm, options, frames_of, tmp_path):
    model = algorithm("MlpPolicy", "CartPole-v1", seed=0, device="cpu", **options)
    model.save(tmp_path / "expert.zip")
    assert type(load_agent(tmp_path / "expert.zip")) is algorithm
    demonstrator = load_demonstrator(tmp_path / "expert.zip")

    def agreement(policy, **noise):
        data = collect("CartPole-v1", 100, policy=policy, **noise)
        return np.mean(model.predict(frames_of(data), deterministic=True)[0] == data.actions)

    assert agreement(model, epsilon=0) == agreement(demonstrator, temperature=0) == 1
    assert agreement(demonstrator, temperature=100) < 0.7
    with pytest.raises(InputError, match="environment that it was trained in"):
        collect("Acrobot-v1", 10, policy=demonstrator)


def test_a_checkpoint_with_a_temperature_draws_from_its_values():
    checkpoint = load_demonstrator(DQN("MlpPolicy", "CartPole-v1", seed=0, device="cpu", buffer_size=10)).checkpoint
    greedy, cold, hot = (evaluate(replace(checkpoint, temperature=t), "CartPole-v1", 5) for t in (0, 1e-9, 100))
    assert greedy == cold != hot


def test_a_stored_agent_makes_the_same_next_update(cart_pole_model, tmp_path):
    options = {"n_steps": 64, "batch_size": 32, "critic_warmup_steps": 64, "device": "cpu", "seed": 0}
    options |= {"validate_every": 0, "kl_coef": 0}
    agent = build_agent(actor_of(cart_pole_model), "CartPole-v1", **options).learn(256)
    save_agent(agent, tmp_path)
    stored = read_agent(tmp_path, "CartPole-v1", **options)
    for each in (agent, stored):
        each.set_random_seed(1)
        each.learn(64)
    torch.testing.assert_close(stored.policy.state_dict(), agent.policy.state_dict(), rtol=0, atol=0)
