"""Vector environments of other libraries, whose infos and spaces are not as Gymnasium's own."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import DictInfoToList
from stable_baselines3.common.vec_env import DummyVecEnv

from latent_actions import InputError
from latent_actions.envs import collect

POINT_MASS = "LatentActions/PointMass-v0"
pytestmark = pytest.mark.filterwarnings("ignore:EnvPool seeds", "ignore:.*precision lowered")


@pytest.mark.parametrize("mode", AutoresetMode)
def test_infos_in_a_list_give_the_same_recording(mode):
    def make():
        return gym.vector.SyncVectorEnv([lambda: gym.make(POINT_MASS)] * 2, autoreset_mode=mode)

    for plain, listed in zip(*(collect(env, 80).episodes for env in (make(), DictInfoToList(make()))), strict=True):
        np.testing.assert_array_equal(listed.observations, plain.observations)
        np.testing.assert_array_equal(listed.hidden_states, plain.hidden_states)
        assert len(listed.hidden_states) == len(listed) + 1


@pytest.mark.parametrize("copies", [1, 3, 4])
def test_envpool_is_recorded_copy_by_copy(copies):
    env = pytest.importorskip("envpool").make_gymnasium("CartPole-v1", num_envs=copies, num_threads=1)
    data = collect(env, 300, epsilon=1)
    assert len(data) == 300
    assert sum(episode.ending == "terminated" for episode in data.episodes) > copies
    for episode in data.episodes:
        position, velocity = episode.observations[:, :2].T
        np.testing.assert_allclose(np.diff(position), 0.02 * velocity[:-1], atol=1e-6)
        np.testing.assert_array_equal(np.diff(velocity) > 0, episode.actions)


def test_envpool_has_no_script_and_must_step_all_its_copies():
    make = pytest.importorskip("envpool").make_gymnasium
    with pytest.raises(InputError, match="no scripted demonstrator"):
        collect(make("CartPole-v1", num_envs=2, num_threads=1), 10)
    with pytest.raises(InputError, match="4 copies and steps 2 at a time"):
        collect(make("CartPole-v1", num_envs=4, batch_size=2, num_threads=1), 10, epsilon=1)


def test_ale_gives_the_same_episodes_under_both_its_autoreset_modes():
    def first_episodes(mode):
        settings = {"max_num_frames_per_episode": 100, "noop_max": 0, "num_threads": 1, "autoreset_mode": mode}
        env = pytest.importorskip("ale_py").AtariVectorEnv("pong", 2, **settings)
        return collect(env, 70, epsilon=1).episodes[:2]

    for late, same in zip(*map(first_episodes, (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)), strict=True):
        assert len(same) < 35
        np.testing.assert_array_equal(same.observations, late.observations)


def test_a_vec_env_is_refused():
    with pytest.raises(InputError, match="DummyVecEnv cannot be recorded"):
        collect(DummyVecEnv([lambda: gym.make("CartPole-v1")]), 10)
