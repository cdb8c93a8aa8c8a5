"""`evaluate` and `wrap_env` in every kind of action space, and with grids that look like images."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, VecTransposeImage

from latent_actions import InputError
from latent_actions.agents import LatentPPO, evaluate, load_demonstrator, wrap_env
from latent_actions.agents.sb3.checkpoints import build_agent
from latent_actions.agents.wrappers.adapters import taking_actions
from latent_actions.data import Preprocessing
from latent_actions.data.capture import Capture
from latent_actions.envs import collect
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.spaces import action_spec
from tests.toy import toy_sizes  # noqa: F401

BRIEF = {"n_steps": 4, "batch_size": 4, "n_epochs": 1, "seed": 0, "device": "cpu"}
VECTOR, GRID = spaces.Box(-3, 3, (3,)), spaces.Box(0, 255, (7, 7, 3), np.uint8)
ROOM = spaces.Dict([("image", GRID), ("carried", spaces.Box(0, 1, (2,)))])
ACTIONS = {
    "box": spaces.Box(np.float32([0, -3]), np.float32([4, -1])),
    "matrix of doubles": spaces.Box(-1, 2, (2, 2), np.float64),
    "scalar": spaces.Box(0.1, 0.9, ()),
    "start": spaces.Discrete(3, start=-5),
    "choices": spaces.MultiDiscrete([3, 2], start=[1, -4]),
    "buttons": spaces.MultiBinary(3),
    "grid of buttons": spaces.MultiBinary([2, 2]),
}


class Tally(gym.Env):
    """Shows random observations for six steps. The return tells which actions were taken, and when."""

    def __init__(self, action_space, observation_space=VECTOR):
        self.action_space, self.observation_space = action_space, observation_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def step(self, action):
        assert np.asarray(action, self.action_space.dtype) in self.action_space
        self.time += 1
        reward = self.time * np.ravel(action) @ np.arange(1, np.size(action) + 1)
        return self.observe(), float(reward), False, self.time == 6, {}


def untrained(actions, shape=(3,), history=1, keys=()):
    """An actor whose choice depends much on what it sees."""
    spec = action_spec(actions)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        preprocessing = Preprocessing(shape, history, capture=Capture(keys=keys))
        actor = Actor(ActorConfig(preprocessing, spec, spec.size, network="mlp"))
        torch.nn.init.normal_(actor.policy.head.weight)
    return actor


def assert_all_play_alike(actor, make):
    """As the actor does in a plain environment, however an agent is made and wherever either plays."""
    expected = evaluate(actor, make(), 3).returns
    assert len(set(expected)) > 1
    agents = [LatentPPO.from_pretrained(actor, env, **BRIEF) for env in (make(), DummyVecEnv([make]))]
    for agent in (actor, *agents):
        for env in (make(), DummyVecEnv([make] * 3)):
            assert evaluate(agent, env, 3).returns == pytest.approx(expected, abs=1e-3)
    for agent in agents:
        agent.learn(8)


@pytest.mark.parametrize("actions", ACTIONS.values(), ids=ACTIONS)
def test_an_agent_takes_the_decoded_policys_actions_in_any_space(actions):
    actor = untrained(actions)
    assert_all_play_alike(actor, lambda: Tally(actions))
    expected = evaluate(actor, Tally(actions), 3)
    assert evaluate(actor, wrap_env(actor, Tally(actions)), 3).returns == pytest.approx(expected.returns)
    assert evaluate(lambda seen: actor.predict(seen, deterministic=True)[0], Tally(actions), 3) == expected
    assert evaluate("random", Tally(actions), 3) != expected != evaluate(actor, Tally(actions), 3, deterministic=False)


@pytest.mark.parametrize("actions", ACTIONS.values(), ids=ACTIONS)
def test_a_checkpoint_demonstrates_in_any_space(actions, frames_of, tmp_path):
    from_zero = taking_actions(Tally(actions), action_spec(actions).stored_space)
    model = PPO("MlpPolicy", from_zero, **BRIEF)
    torch.nn.init.normal_(model.policy.action_net.weight)
    model.save(tmp_path / "expert")
    demonstrator = load_demonstrator(tmp_path / "expert.zip")
    data = collect(Tally(actions), 24, policy=demonstrator, epsilon=0)
    np.testing.assert_allclose(data.actions, model.predict(frames_of(data), deterministic=True)[0], atol=1e-5)
    noisy = collect(Tally(actions), 24, policy=demonstrator)
    assert not np.allclose(noisy.actions, model.predict(frames_of(noisy), deterministic=True)[0], atol=1e-2)
    assert evaluate(demonstrator, Tally(actions), 2) == evaluate(model, from_zero, 2)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "maskable-ppo"])
def test_a_saved_agent_answers_in_the_environments_own_numbers(algorithm, frames_of, tmp_path):
    space = spaces.Discrete(3, start=-1)
    actor, path = untrained(space), tmp_path / "agent.zip"
    (agent := build_agent(actor, None, algorithm, device="cpu")).save(path)
    data = collect(Tally(space), 24, policy=actor, epsilon=0)
    answers = type(agent).load(path, device="cpu").predict(frames_of(data), deterministic=True)[0]
    np.testing.assert_array_equal(answers, data.actions - 1)
    if algorithm != "maskable-ppo":
        assert evaluate(load_demonstrator(path), Tally(space), 2) == evaluate(actor, Tally(space), 2)
    stored = ActorConfig.from_json(
        {name: value for name, value in actor.config.to_json().items() if name != "from_zero"}
    )
    assert wrap_env(Actor(stored), Tally(space)).action_space == spaces.Discrete(3)


def test_a_checkpoint_that_ignored_the_start_is_not_recorded_as_if_it_had_not():
    env = Tally(spaces.Discrete(3, start=-1))
    with pytest.raises(InputError, match="counts its actions from zero"):
        collect(env, 6, policy=load_demonstrator(PPO("MlpPolicy", env, **BRIEF)))


def test_another_box_is_named_beside_the_decoded_one():
    with pytest.raises(InputError, match=r"decoded for Box\(0.1, 0.9"):
        evaluate(untrained(ACTIONS["scalar"]), Tally(ACTIONS["box"]))


@pytest.mark.parametrize(
    ("space", "shape", "history", "keys"),
    [
        (GRID, (7, 7, 3), 1, ()),
        (GRID, (7, 7, 3), 2, ()),
        (ROOM, (149,), 1, ()),
        (ROOM, (149,), 2, ()),
        (ROOM, (7, 7, 3), 1, ("image",)),
        (ROOM, (149,), 1, ("carried", "image")),
    ],
    ids=["box", "box with history", "dict", "dict with history", "its key", "two keys"],
)
def test_a_small_grid_is_not_transposed_as_an_image(space, shape, history, keys):
    actions = spaces.Discrete(9)
    assert_all_play_alike(untrained(actions, shape, history, keys), lambda: Tally(actions, space))


def test_a_grid_that_the_user_transposed_is_refused():
    env = VecTransposeImage(DummyVecEnv([lambda: Tally(spaces.Discrete(2), ROOM)]))
    with pytest.raises(InputError, match="VecTransposeImage scrambles"):
        wrap_env(untrained(spaces.Discrete(2), (149,)), env)


def test_returns_behind_vec_normalize_are_the_environments_own():
    actor, copies = untrained(ACTIONS["box"]), DummyVecEnv([lambda: Tally(ACTIONS["box"])] * 3)
    env = VecNormalize(copies, norm_obs=False)
    for agent in (actor, LatentPPO.from_pretrained(actor, copies, **BRIEF), PPO("MlpPolicy", copies, **BRIEF)):
        assert evaluate(agent, env, 3) == evaluate(agent, copies, 3)
    assert env.norm_reward and env.training and env.ret_rms.count < 1
    with pytest.raises(InputError, match="norm_obs=False"):
        evaluate(actor, VecNormalize(copies), 3)
