"""However observations are recorded and wherever an agent plays, its networks see the same frames."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from latent_actions import InputError, Trajectories
from latent_actions.agents import LatentPPO, evaluate
from latent_actions.envs import collect
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.lapo.policies.base import plain_network
from latent_actions.nn.frames import as_stored, to_tensor
from latent_actions.nn.inputs import VectorInputs
from latent_actions.spaces import action_spec
from tests.agents.test_spaces import BRIEF, Tally

CPU, ACTIONS = torch.device("cpu"), spaces.Discrete(9)


class Symbols(spaces.Box):
    """As in MiniGrid, the bounds are an image's and the values are few."""

    def __init__(self, *shape):
        super().__init__(0, 255, shape, np.uint8)

    def sample(self):
        return self.np_random.integers([5, 3, 2], size=self.shape).astype(np.uint8)


def picture(side=16):
    return spaces.Box(0, 255, (side, side, 3), np.uint8)


SPACES = {
    "Discrete": (spaces.Discrete(5, start=-2), (5,), True),
    "MultiDiscrete": (spaces.MultiDiscrete([3, 4], start=[1, -4]), (7,), True),
    "MultiBinary": (spaces.MultiBinary([2, 3]), (6,), True),
    "matrix": (spaces.Box(-1, 1, (5, 5), np.float64), (25,), False),
    "grid": (Symbols(5, 7, 3), (350,), True),
    "large grid": (Symbols(16, 19, 3), (3040,), True),
    "Tuple": (spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))]), (5,), False),
    "grid and category": (spaces.Dict(image=Symbols(7, 7, 3), direction=spaces.Discrete(4, start=1)), (494,), True),
    "large grid and vector": (spaces.Dict(image=Symbols(16, 16, 3), v=spaces.Box(-9, 9, (2,))), (2562,), False),
    "images and vectors": (
        spaces.Dict(a=picture(20), b=spaces.Box(-9, 9, (2,)), c=spaces.MultiDiscrete([2, 3]), d=picture()),
        (13, 20, 20),
        False,
    ),
}


def frames(data, preprocessing=None):
    return to_tensor(data.episodes[0].observations[:, None], preprocessing or data.preprocessing, CPU)


def untrained(preprocessing):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        actor = Actor(
            ActorConfig(preprocessing, action_spec(ACTIONS), 9, network=plain_network(preprocessing), width=16)
        )
        torch.nn.init.normal_(actor.policy.head.weight)
        torch.nn.init.zeros_(actor.policy.head.bias)
    return actor


def observed(space, steps=6):
    env = Tally(ACTIONS, space)
    return [env.reset(seed=0)[0], *(env.step(0)[0] for _ in range(steps))]


@pytest.mark.parametrize(("space", "frame_shape", "symbolic"), SPACES.values(), ids=SPACES)
def test_a_space_is_read_alike_from_an_environment_a_file_and_a_checkpoint(space, frame_shape, symbolic, tmp_path):
    collect(Tally(ACTIONS, space), 60, epsilon=1).save(tmp_path / "data")
    data, raw = Trajectories.load(tmp_path / "data"), observed(space)
    preprocessing = data.preprocessing
    assert (preprocessing.frame_shape, preprocessing.symbolic) == (frame_shape, symbolic)
    again = to_tensor(as_stored(frames(data)[:, 0], preprocessing)[:, None], preprocessing, CPU)
    torch.testing.assert_close(again, frames(data))
    stored = np.stack([preprocessing.adapt(one) for one in raw])
    expected = to_tensor(stored.astype(data.episodes[0].observations.dtype)[:, None], preprocessing, CPU)

    if isinstance(space, spaces.Dict):
        arrays = {f"obs/{key}": [one[key] for one in raw] for key in space}
    else:
        arrays = {"obs": [np.hstack(one) for one in raw] if isinstance(space, spaces.Tuple) else raw}
    np.savez(tmp_path / "plain.npz", **arrays, dones=np.arange(7) == 6)
    torch.testing.assert_close(frames(Trajectories.load(tmp_path / "plain.npz", like=data)), expected)
    alone = Trajectories.load(tmp_path / "plain.npz", observation_space=space)
    assert alone.preprocessing.frame_shape == frame_shape
    listed = Trajectories.from_episodes(
        [raw if isinstance(space, spaces.Dict) else arrays["obs"]], observation_space=space
    )
    torch.testing.assert_close(frames(listed), frames(alone))

    actor = untrained(preprocessing)
    actions = actor(expected).argmax(1).tolist()
    assert [actor.predict(one, deterministic=True)[0].item() for one in raw] == actions
    if not isinstance(space, spaces.Tuple):
        LatentPPO.from_pretrained(actor, Tally(ACTIONS, space), **BRIEF).save(tmp_path / "agent")
        agent = PPO.load(tmp_path / "agent", env=Tally(ACTIONS, space), device="cpu")
        seen = torch.cat([agent.policy.frames(agent.policy.obs_to_tensor(one)[0]) for one in raw])
        torch.testing.assert_close(seen, expected)
        assert [agent.predict(one, deterministic=True)[0].item() for one in raw] == actions
        agent.learn(4)


@pytest.mark.parametrize("name", SPACES)
def test_a_policy_with_history_plays_alike_wherever_it_is(name):
    def make():
        return Tally(ACTIONS, SPACES[name][0])

    data = collect(make(), 60, epsilon=1)
    actor = untrained(data.preprocessing.for_policy(2))
    expected = evaluate(actor, make(), 1, deterministic=True)
    for agent in (actor, LatentPPO.from_pretrained(actor, make(), **BRIEF)):
        for env in (make(), DummyVecEnv([make])):
            assert evaluate(agent, env, 1, deterministic=True).returns == pytest.approx(expected.returns)


def test_the_vectors_beside_an_image_are_stored_exactly_and_scaled_by_their_range():
    rng = np.random.default_rng(0)
    joints = (rng.normal(size=(9, 70)) * 1e-3 + 5).astype(np.float32)
    data = Trajectories.from_episodes([{"camera": rng.integers(256, size=(9, 16, 16, 1)), "joints": joints}])
    assert data.preprocessing.picture_channels == 1
    expected = (joints - joints.min(0)) / np.ptp(joints, axis=0)
    np.testing.assert_allclose(frames(data)[:, 0, 1:, 3, 11], expected, atol=1e-6)


def test_a_symbol_that_was_never_recorded_is_taken_for_no_other():
    data = Trajectories.from_episodes([[[[0, 1], [2, 1]], [[1, 0], [2, 2]]]])
    seen = to_tensor(np.float32([[[[0, 3], [-1, 2]]]]), data.preprocessing, CPU)
    assert seen.view(4, 3).tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0, 1]]


def test_symbols_overrides_what_the_values_suggest_and_is_kept(tmp_path):
    grids, counts = np.arange(24).reshape(6, 2, 2) % 5, np.arange(12).reshape(6, 2)
    assert Trajectories.from_episodes([grids]).preprocessing.symbolic
    assert not Trajectories.from_episodes([grids * 50]).preprocessing.symbolic
    assert not Trajectories.from_episodes([counts]).preprocessing.symbolic
    assert Trajectories.from_episodes([counts], symbols=True).preprocessing.frame_shape == (11 + 12,)
    Trajectories.from_episodes([grids], symbols=False).save(tmp_path)
    assert Trajectories.load(tmp_path).preprocessing.frame_shape == (4,)
    assert Trajectories.load(tmp_path, symbols=True).preprocessing.frame_shape == (20,)
    with pytest.raises(InputError, match="not whole numbers"):
        Trajectories.from_episodes([grids / 2], symbols=True)


def test_a_category_that_the_space_lacks_is_refused():
    with pytest.raises(InputError, match=r"has 4, where .* from 0 to 3"):
        Trajectories.from_episodes([[1, 2, 4]], observation_space=spaces.Discrete(4))


def test_a_rare_category_is_no_larger_than_a_common_one():
    data = Trajectories.from_episodes([[0] * 9999 + [1]], observation_space=spaces.Discrete(3))
    inputs = VectorInputs(data.preprocessing, 1)
    inputs.fit(frames(data))
    assert inputs(frames(data)).abs().max() <= 1


def test_a_matrix_as_large_as_an_image_is_a_vector():
    space = spaces.Box(-5, 5, (16, 16))
    with pytest.warns(UserWarning, match="read as a vector"):
        data = collect(Tally(ACTIONS, space), 12, epsilon=1)
    actor, one = untrained(data.preprocessing), observed(space)[0]
    agent = LatentPPO.from_pretrained(actor, Tally(ACTIONS, space), **BRIEF)
    assert agent.predict(one, deterministic=True)[0] == actor.predict(one, deterministic=True)[0]
    assert evaluate(agent, Tally(ACTIONS, space), 2) == evaluate(actor, Tally(ACTIONS, space), 2)
