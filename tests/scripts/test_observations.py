"""Whole runs on categories and on an image with a vector, from plain arrays."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from latent_actions import EBVAE
from latent_actions.agents import evaluate, load_agent, train
from latent_actions.envs import collect
from tests.toy import toy_sizes  # noqa: F401

LAKE, WAY = {"is_slippery": False}, [1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0]


class Corridor(gym.Env):
    """The picture shows the player, and the vector its goal, in hundredths beside a large offset."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(camera=spaces.Box(0, 255, (16, 16, 1), np.uint8), goal=spaces.Box(0, 999, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.place, self.goal), self.time = self.np_random.choice(4, 2, replace=False), 0
        return self.observe(), {}

    def observe(self):
        camera = np.zeros((16, 16, 1), np.uint8)
        camera[6:10, 4 * self.place : 4 * self.place + 4] = 255
        return {"camera": camera, "goal": np.float32([100 + self.goal / 100])}

    def step(self, action):
        before, self.time = abs(self.place - self.goal), self.time + 1
        self.place = np.clip(self.place + 2 * action - 1, 0, 3)
        wrong = abs(self.place - self.goal) >= before
        return self.observe(), -float(wrong), bool(self.place == self.goal), self.time == 6, {}


def towards_goal(seen):
    return int(round(100 * (seen["goal"][0] - 100)) > seen["camera"][6].argmax() // 4)


@pytest.fixture
def lake(tmp_path):
    data = collect("FrozenLake-v1", 600, policy=WAY.__getitem__, env_kwargs=LAKE)
    episodes = data.episodes
    np.savez(
        tmp_path / "lake.npz",
        obs=np.concatenate([episode.observations[:-1].argmax(1) for episode in episodes]),
        next_obs=np.concatenate([episode.observations[1:].argmax(1) for episode in episodes]),
        actions=data.actions,
    )
    return tmp_path / "lake.npz"


@pytest.mark.learning
def test_frozen_lake_is_solved_from_a_file_of_integers(lake, tmp_path, training_seed):
    settings = {"method": "idm", "labels": 400, "policy_steps": 100, "until": "decoder", "episodes": 1}
    train(out=tmp_path / "run", env="FrozenLake-v1", env_kwargs=LAKE, data=lake, seed=training_seed, **settings)
    assert evaluate(load_agent(tmp_path / "run"), "FrozenLake-v1", 1, env_kwargs=LAKE).returns == (1,)


@pytest.mark.learning
def test_a_task_that_needs_both_the_image_and_the_vector_is_solved(tmp_path, training_seed):
    collect(Corridor(), 400, policy=towards_goal, epsilon=0).save(tmp_path / "data")
    settings = {"method": "bc-all", "network": "centred", "policy_steps": 100, "batch_size": 32, "until": "decoder"}
    train(out=tmp_path / "run", data=tmp_path / "data", seed=training_seed, **settings)
    assert evaluate(load_agent(tmp_path / "run"), Corridor(), 20, deterministic=True).mean == 0


def test_the_commands_say_how_integers_were_read_and_read_them_so_again(lake, command):
    brief = "--restarts 1 --n-codes 4 --explore-steps 16 --episodes 1 --finetune-steps 0"
    assert "one of 16 categories" in command(f"train --env FrozenLake-v1 --data {lake} {brief} --out run").out
    assert "600 transitions" in command(f"label run {lake} --out labels.csv").out


def test_an_encoder_gives_back_observations_of_the_recordings_form():
    data = collect(Corridor(), 200, epsilon=1)
    encoder = EBVAE(latent_dim=1, device="cpu").learn(data, np.arange(len(data.episodes)) % 3)
    code = encoder.encode(Corridor().reset(seed=0)[0])
    assert encoder.decode(code).shape == data.observation_shape
