from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from latent_actions import InputError, Trajectories
from latent_actions.data.skipping import skipped
from latent_actions.envs import collect
from latent_actions.spaces import action_spec, stored_spec

POINT_MASS = "LatentActions/PointMassContinuous-v0"
SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.Box(-2, 2, (1,)),
    spaces.Box(np.array([[0.0, -1]]), np.array([[0.4, 7]]), dtype=np.float64),
    spaces.MultiDiscrete([2, 4], start=[1, -2]),
    spaces.MultiDiscrete([3]),
    spaces.MultiBinary(3),
    spaces.MultiBinary([2, 2]),
]


class Echo(gym.Env):
    """Shows the action that it was given."""

    def __init__(self, space):
        self.action_space, self.size = space, int(np.prod(space.shape))
        self.observation_space = spaces.Box(-10, 10, (self.size,))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(self.size, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        self.steps += 1
        return np.ravel(action).astype(np.float32), 0.0, False, self.steps == 10, {}


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_actions_are_recorded_masked_and_stored(space, tmp_path):
    spec, data = action_spec(space), collect(Echo(space), 40, epsilon=1)
    shown = np.concatenate([episode.observations[1:] for episode in data.episodes])
    np.testing.assert_allclose(spec.to_env(data.actions).reshape(40, -1), shown, rtol=1e-6)
    assert stored_spec(spec.to_json()) == spec
    data.keep_labels(7).save(tmp_path)
    few = Trajectories.load(tmp_path)
    assert few.action_space == space and few.labelled.sum() == 7
    np.testing.assert_array_equal(few.actions[few.labelled], data.actions[few.labelled])
    assert not (few.actions[~few.labelled] >= 0).any(), "no trace of the others"
    assert not few.without_actions().labelled.any()
    assert sum(part.labelled.sum() for part in few.split()) == 7


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_distribution_stays_in_its_space_and_vectors_lead_back(space):
    spec = action_spec(space)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        distribution = spec.distribution(spec.normalised(5 * torch.randn(50, spec.size)))
        actions = distribution.sample()
    assert all(action in space for some in (actions, distribution.mode) for action in spec.to_env(some.numpy()))
    assert distribution.log_prob(actions).shape == (50,) and distribution.log_prob(actions).isfinite().all()
    torch.testing.assert_close(spec.nearest(spec.vectors(actions)), actions)
    assert spec.score(actions.numpy(), actions.numpy()) == 1


def test_whole_continuous_actions_are_not_taken_for_indices(tmp_path):
    box = spaces.Box(-2, 2, (1,))
    Trajectories.from_episodes([np.zeros((4, 1))], [[-1, -2, np.nan]], action_space=box).save(tmp_path)
    data = Trajectories.load(tmp_path)
    assert data.labelled.tolist() == [True, True, False] and data.actions[:2].tolist() == [[-1], [-2]]


def test_a_frame_skip_averages_continuous_actions_and_drops_disputed_choices():
    episode = Trajectories.from_episodes([np.zeros((5, 1))], [[[0.5], [1], [np.nan], [np.nan]]]).episodes[0]
    assert skipped(episode, 2).actions[0] == 0.75 and skipped(episode, 2).labelled.tolist() == [True, False]
    buttons = replace(episode, actions=[[0, 1], [0, 1], [1, 1], [1, 0]], known=None)
    assert skipped(buttons, 2).actions.tolist() == [[0, 1], [-1, -1]]


@pytest.mark.parametrize(
    ("actions", "space", "cause"),
    [
        ([[0.5, 3.0]], spaces.Box(-2, 2, (2,)), "Part 1 .* outside its bounds of -2 and 2"),
        ([[-0.9, 0.9]], spaces.Box(-0.4, 0.4, (2,)), "normalised to ±1"),
        ([[0.5, 0.5, 0.5]], spaces.Box(-1, 1, (2,)), "vector of 3, and .* takes a vector of 2"),
        ([[0.5, np.nan]], spaces.Box(-1, 1, (2,)), r"Action 0 is \[0.5, nan\]"),
        ([[0.5]], spaces.Box(-np.inf, np.inf, (1,)), "no bounds"),
        ([[0, 3]], spaces.MultiDiscrete([2, 3]), "only 3 options"),
        ([[0, 0.5]], spaces.MultiBinary(2), "not integers"),
        ([[0.5, 0.5]], spaces.Discrete(2), "takes one whole number"),
        ([0], spaces.Text(3), "not supported"),
    ],
)
def test_actions_that_do_not_fit_are_named(actions, space, cause):
    with pytest.raises(InputError, match=cause):
        Trajectories.from_episodes([np.zeros((2, 1))], [actions], action_space=space)


def test_labels_that_stop_at_one_in_a_wider_space_are_doubted():
    spec, actions = action_spec(spaces.Box(-2, 2, (1,))), np.linspace(-1, 1, 64)[:, None]
    assert "normalised" in spec.doubt(actions)
    assert spec.doubt(2 * actions) is None and spec.doubt(actions / 2) is None


def test_noise_on_continuous_actions_has_the_stated_scale():
    def still(observation):
        return [0.0]

    for given, deviation in (({}, 0.2), ({"noise": 0.25}, 0.5), ({"epsilon": 0}, 0)):
        assert collect(Echo(SPACES[1]), 600, policy=still, **given).actions.std() == pytest.approx(deviation, rel=0.1)
    for name, given in ((POINT_MASS, "temperature"), ("CartPole-v1", "noise")):
        with pytest.raises(InputError, match=f"take no {given}"):
            collect(name, 10, **{given: 0.1})


def test_the_continuous_point_mass_script_makes_a_stride_or_more_a_step():
    assert np.mean([episode.rewards.mean() for episode in collect(POINT_MASS, 320, noise=0).episodes]) > 0.8
