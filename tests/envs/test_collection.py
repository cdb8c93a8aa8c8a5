import copy
import gc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from latent_actions import InputError, Trajectories
from latent_actions.agents import evaluate
from latent_actions.envs import collect
from latent_actions.envs.scripted import scripted_demonstrator
from latent_actions.registry import register
from latent_actions.spaces.base import ACTION_SPACES
from latent_actions.spaces.discrete import DiscreteActions

POINT_MASS, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"


class Clock(gym.Env):
    """Shows the time and the last action in one reused array, and ends after two to five steps."""

    observation_space = spaces.Box(-9, 9, (2,))

    def __init__(self, start=0):
        self.action_space, self.face = spaces.Discrete(3, start=start), np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.face[:], self.length = 0, self.np_random.integers(2, 6)
        return self.face, {"hidden_state": self.face.copy()}

    def step(self, action):
        assert action in self.action_space
        self.face[:] = self.face[0] + 1, action
        ended = self.face[0] == self.length
        return self.face, float(action), ended, False, {"hidden_state": self.face.copy()}


class FreshClock(Clock):
    def step(self, action):
        face, *rest = super().step(action)
        return face.copy(), *rest


@pytest.mark.parametrize("start", [0, -1])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_every_transition_is_real_under_each_autoreset_mode(mode, start):
    env = Clock(start) if mode is None else SyncVectorEnv([lambda: FreshClock(start)] * 3, autoreset_mode=mode)
    data = collect(env, 100, epsilon=1)
    assert len(data) == 100
    assert data.action_space == spaces.Discrete(3, start=start)
    assert sum(episode.ending != "terminated" for episode in data.episodes) <= 3
    for episode in data.episodes:
        np.testing.assert_array_equal(episode.observations[:, 0], np.arange(len(episode) + 1))
        np.testing.assert_array_equal(episode.observations[1:, 1], episode.actions + start)
        np.testing.assert_array_equal(episode.rewards, episode.actions + start)
        np.testing.assert_array_equal(episode.hidden_states, episode.observations)


def test_another_vector_environment_does_not_change_how_one_is_recorded():
    env = SyncVectorEnv([FreshClock] * 2)
    SyncVectorEnv([FreshClock], autoreset_mode=AutoresetMode.SAME_STEP)
    for episode in collect(env, 30, epsilon=1).episodes:
        np.testing.assert_array_equal(episode.observations[:, 0], np.arange(len(episode) + 1))


def test_an_environment_is_left_open_and_as_it_was():
    env, closed = Clock(), []
    env.metadata, env.close = {}, lambda: closed.append(True)
    collect(env, 5, epsilon=1)
    gc.collect()
    assert not closed and not env.metadata


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize(
    ("space", "convert", "first"),
    [
        (spaces.Discrete(6), int, [1, 0, 0, 0, 0, 0]),
        (spaces.Tuple([spaces.Discrete(6), spaces.Discrete(2)]), lambda t: (int(t), 1), [1, 0, 0, 0, 0, 0, 0, 1]),
        (
            spaces.Dict(lamp=spaces.Discrete(2), time=spaces.Box(0, 9, (1,))),
            lambda t: {"lamp": 1, "time": np.float32([t])},
            [0, 1, 0],
        ),
    ],
)
def test_other_observation_spaces_are_flattened(space, convert, first, mode):
    def make():
        return gym.wrappers.TransformObservation(Clock(), lambda face: convert(face[0]), space)

    def policy(observation):
        assert observation in space
        return 1

    data = collect(make() if mode is None else SyncVectorEnv([make] * 2, autoreset_mode=mode), 30, policy=policy)
    for episode in data.episodes:
        assert episode.observations[0].tolist() == first
        assert len(np.unique(episode.observations, axis=0)) == len(episode) + 1


@pytest.mark.parametrize(
    ("name", "least"),
    [("CartPole-v1", 500), ("MountainCar-v0", -125), ("Acrobot-v1", -100), (POINT_MASS, 9), (FORAGE, 4)],
)
def test_scripted_demonstrators_solve_their_tasks(name, least):
    assert evaluate(scripted_demonstrator(gym.make(name)), name, 10).mean >= least


@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
def test_epsilon_is_the_share_of_random_actions(epsilon):
    data = collect(Clock(start=5), 1500, policy=lambda observation: 7, epsilon=epsilon)
    explored = np.concatenate([episode.explored for episode in data.episodes])
    assert explored.mean() == pytest.approx(epsilon, abs=0.04)
    assert (data.actions[~explored] == 2).all()
    assert (data.actions == 0).mean() == pytest.approx(epsilon / 3, abs=0.04)


@pytest.mark.parametrize(("temperature", "shares"), [(1, [1 / 7, 4 / 7, 2 / 7]), (0.5, [1 / 21, 16 / 21, 4 / 21])])
def test_temperature_draws_from_the_softmax(temperature, shares):
    data = collect(Clock(), 1500, policy=lambda observation: np.log([1, 4, 2]), temperature=temperature)
    np.testing.assert_allclose(np.bincount(data.actions) / len(data), shares, atol=0.04)


class Counter:
    """A recurrent model, whose action is the number of steps since its episode began."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        count = 0 if episode_start[0] else state[0] + 1
        return count % 3, (count,)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_model_keeps_a_state_for_each_copy(mode):
    data = collect(SyncVectorEnv([FreshClock] * 3, autoreset_mode=mode), 60, policy=Counter(), epsilon=0)
    for episode in data.episodes:
        np.testing.assert_array_equal(episode.actions, np.arange(len(episode)) % 3)


@pytest.mark.filterwarnings("ignore:The labels")
def test_a_model_with_a_history_acts_as_in_its_own_loop(barely_trained):
    labelled = collect(POINT_MASS, 200)
    model = barely_trained(labelled, history=3, policy_steps=30).learn_decoder(labelled, head="code")
    forgetful, other = 0, copy.deepcopy(model)
    for episode in collect(gym.make_vec(POINT_MASS, 2), 64, policy=model, epsilon=0).episodes:
        state = None
        for observation, recorded in zip(episode.observations, episode.actions, strict=False):
            action, state = model.predict(observation, state, deterministic=True)
            assert action == recorded
            forgetful += other.predict(observation, None, np.array([True]), deterministic=True)[0] != recorded
    assert forgetful


def test_a_model_need_not_take_a_state():
    class Plain:
        def predict(self, observation, deterministic):
            return 2, None

    assert collect(Clock(), 9, policy=Plain(), epsilon=0).actions.tolist() == [2] * 9


def test_a_model_sees_through_its_own_vec_normalize(frames_of):
    env = VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")]))
    env.obs_rms.mean[:], env.obs_rms.var[:] = [0.1, -0.5, 0.02, 0.5], [1, 1, 1e-3, 1e-2]
    model = PPO("MlpPolicy", env, seed=0, device="cpu")
    data = collect("CartPole-v1", 60, policy=model, epsilon=0)
    seen = frames_of(data)
    np.testing.assert_array_equal(data.actions, model.predict(env.normalize_obs(seen), deterministic=True)[0])
    assert (data.actions != model.predict(seen, deterministic=True)[0]).any()


def test_a_model_is_not_recorded_without_its_action_masks():
    class Masked:
        def predict(self, observation, deterministic, action_masks=None):
            return 0, None

    with pytest.raises(InputError, match="load_demonstrator"):
        collect(Clock(), 9, policy=Masked())


class TwoButtons(DiscreteActions):
    size = 4

    @classmethod
    def suits(cls, space):
        return space == spaces.MultiBinary(2)

    def parameters(self):
        return {}

    @staticmethod
    def space_from(parameters):
        return spaces.MultiBinary(2)

    def to_env(self, actions):
        return np.stack(np.divmod(actions, 2), -1).astype(np.int8)

    def from_env(self, actions):
        return actions @ [2, 1]


@pytest.mark.parametrize("format", ["native", "minari"])
def test_a_users_action_space_is_recorded_saved_and_loaded(format, tmp_path, monkeypatch):
    monkeypatch.setattr(ACTION_SPACES, "_aliases", {})
    register("two-buttons")(TwoButtons)
    env = gym.wrappers.TransformAction(Clock(), lambda buttons: buttons.sum(), spaces.MultiBinary(2))
    recorded = collect(env, 60, policy=lambda observation: [1, 0], epsilon=0.5)
    recorded.keep_labels(50).save(tmp_path / "data", format=format)
    data = Trajectories.load(tmp_path / "data")
    assert data.action_space == spaces.MultiBinary(2)
    assert data.labelled.sum() == 50
    assert set(data.actions) == {-1, 0, 1, 2, 3}
    np.testing.assert_array_equal(data.actions[data.labelled], recorded.actions[data.labelled])
    for episode in recorded.episodes:
        assert (episode.actions[~episode.explored] == 2).all()
        np.testing.assert_array_equal(episode.rewards, np.array([0, 1, 1, 2])[episode.actions])


def test_a_temperature_of_zero_is_deterministic():
    np.testing.assert_array_equal(
        *(collect(POINT_MASS, 99, **{noise: 0}).actions for noise in ("temperature", "epsilon"))
    )


def test_a_seed_repeats_a_recording(frames_of):
    first, again, other = (frames_of(collect("CartPole-v1", 100, seed=seed)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_several_environments_share_the_steps():
    episodes = collect(POINT_MASS, 100, environments=[0, 2, 4]).episodes
    assert [sum(len(e) for e in episodes if e.environment == c) for c in (0, 2, 4)] == [34, 33, 33]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("Pendulum-v1", {"policy": lambda observation: [1, 2]}, "return an action in Box"),
        ("Nowhere-v0", {}, "Unknown environment"),
        ("FrozenLake-v1", {}, "no scripted demonstrator"),
        ("CartPole-v1", {"epsilon": 0.1, "temperature": 1}, "one kind of noise"),
        ("CartPole-v1", {"epsilon": 1.5}, "from 0 to 1"),
        ("CartPole-v1", {"temperature": -1}, "0 or more"),
        ("CartPole-v1", {"policy": lambda observation: 2}, "return an action"),
        ("CartPole-v1", {"environments": [0, 1]}, "does not accept"),
    ],
)
def test_bad_requests_are_refused(name, options, cause):
    with pytest.raises(InputError, match=cause):
        collect(name, 10, **options)
