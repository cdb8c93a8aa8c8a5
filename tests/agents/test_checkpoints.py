import numpy as np
import pytest
from stable_baselines3 import A2C, DQN, PPO

from latent_actions import InputError
from latent_actions.agents import load_agent, load_demonstrator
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
