import gymnasium as gym
import pytest

from latent_actions import LAPO, InputError
from latent_actions.agents import evaluate, ground


class CountingSteps(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


@pytest.fixture
def undecoded(cart_pole_model, cart_pole, tmp_path):
    cart_pole_model.save(tmp_path)
    return LAPO.load(tmp_path).learn_policy(cart_pole.without_actions())


@pytest.mark.learning
def test_a_counted_number_of_its_own_steps_grounds_the_codes(undecoded, cart_pole):
    env = CountingSteps(gym.make("CartPole-v1"))
    assert ground(undecoded, env, steps=65, head="code") is undecoded
    assert env.steps == 65
    assert (undecoded.infer_actions(cart_pole) == cart_pole.actions).mean() > 0.95
    assert evaluate(undecoded, "CartPole-v1", 5).mean > 300


def test_another_environment_is_refused(cart_pole_model):
    with pytest.raises(InputError, match="matches the recordings"):
        ground(cart_pole_model, "Acrobot-v1")
