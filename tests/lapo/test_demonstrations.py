"""Several ways of acting, episodes of mixed quality, and a model that is used again."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO, TD3

from latent_actions import LAPO, InputError, Trajectories
from latent_actions.agents import LatentPolicy, evaluate, export_onnx, wrap_env
from latent_actions.data.trajectories import some_episodes
from latent_actions.lapo.decoders.ensemble import Choice
from latent_actions.lapo.decoders.linear import LinearDecoder
from latent_actions.lapo.decoding import features_of, training_set
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.model import learned_by
from latent_actions.lapo.policies.behaviour_cloning import states_of
from latent_actions.lapo.policies.good_episodes import Outcomes, good_episodes
from latent_actions.training import Trainer

LINE, PLANE, CPU = spaces.Discrete(3), spaces.Box(-1, 1, (2,)), torch.device("cpu")
BRIEF = {"device": "cpu", "restarts": 1, "n_codes": 4, "action_steps": 100}


def walks(goals, returns=None, starts=None, speed=0.1):
    """On a line, each towards its goal, and at random in a fifth of the steps."""
    rng, observations, actions = np.random.default_rng(0), [], []
    for index, goal in enumerate(goals):
        places, taken = [rng.uniform(-1, 1) + (0 if starts is None else starts[index])], []
        for _ in range(30):
            taken.append(rng.integers(3) if rng.random() < 0.2 else 2 * int(goal > places[-1]))
            places.append(places[-1] + speed * (taken[-1] - 1))
        observations.append(np.array(places)[:, None])
        actions.append(taken)
    rewards = None if returns is None else [np.full(30, total / 30) for total in returns]
    return Trajectories.from_episodes(observations, actions, rewards=rewards, action_space=LINE)


def counted(data, seed):
    labels = Labels.of(data, None, CPU)
    shown = Demonstrations(states_of(data, LAPO().settings, CPU), labels.rows, labels.actions, labels.spec)
    return good_episodes(Trainer(seed, CPU), "test", shown, Outcomes.of(data))


@pytest.mark.learning
def test_episodes_are_told_apart_by_their_actions_and_not_by_their_luck(training_seed):
    goals, returns = np.tile([2, -2], 20), np.tile([10.0, 0.0], 20) + np.random.default_rng(0).normal(size=40)
    returns[:4] = 0, 10, 0, 10  # Two of the good had bad luck, and two of the bad had good luck.
    found = counted(walks(goals, returns), training_seed)
    assert len(set(found.left_out) ^ set(range(1, 40, 2))) <= 3 and {0, 2} <= set(found.kept)
    assert " of 40 count: they return" in str(found)


@pytest.mark.learning
@pytest.mark.parametrize("starts", [None, np.tile([3, -3], 20)], ids=["luck", "easy levels"])
def test_one_demonstrator_keeps_all_its_episodes_and_gets_a_warning(starts, training_seed):
    with pytest.warns(UserWarning, match="20 of 40 episodes did much worse"):
        assert not counted(walks([0] * 40, np.tile([10, 0], 20), starts), training_seed).left_out


def test_success_flags_come_before_returns_and_an_episode_with_neither_has_no_outcome():
    data = walks([0] * 3, [1, 2, 3])
    flagged = Trajectories(replace(e, success=flag) for e, flag in zip(data.episodes, (True, False, None), strict=True))
    assert (Outcomes.of(flagged).name, Outcomes.of(data).name) == ("success", "return")
    np.testing.assert_array_equal(Outcomes.of(flagged).values, [1, 0, np.nan])
    assert Outcomes.of(flagged.without_actions()) is None


@pytest.mark.learning
def test_a_model_clones_the_good_half_and_then_another_task_without_labels(training_seed):
    mixed, places = walks(np.tile([2, -2], 20), np.tile([10, 0], 20)), np.linspace(-0.8, 0.8, 9)[:, None]
    model = LAPO(seed=training_seed, policy_steps=200, policy_history=1, **BRIEF).learn_actions(mixed)
    model.learn_decoder(mixed.keep_labels(64))
    assert (model.predict(places, deterministic=True)[0] == 2).all()

    other = walks([-2] * 20).without_actions()
    codes = model.label(other)
    model.clone(other)
    assert (model.predict(places, deterministic=True)[0] == 0).all()
    np.testing.assert_array_equal(model.label(other), codes)
    assert model.suitability(walks([-2] * 20)).suits
    assert model.suitability(walks([-2] * 20, speed=0.5).without_actions()).suits is False
    assert model.suitability(walks([-2] * 20, speed=-0.1)).suits is False, "the labels show that the keys are swapped"
    with pytest.raises(InputError, match=r"shape \(2,\) and the model has observations of shape \(1,\)"):
        model.clone(Trajectories.from_episodes([np.zeros((9, 2))]))


def test_known_actions_are_found_in_some_of_the_episodes():
    data = walks([2, -2, 2]).keep_labels(40)
    part = some_episodes(data, [0, 2])
    found = Labels.of(data, None, CPU).within(part.without_actions())
    np.testing.assert_array_equal(found.rows, np.flatnonzero(part.labelled))
    np.testing.assert_array_equal(found.actions, part.actions[part.labelled])
    assert Labels.of(part, None, CPU).within(data) is None


class Detour(gym.Env):
    """From the bottom to the top, past a post in the middle. Only the position is seen."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), PLANE

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = np.array([self.np_random.uniform(-0.02, 0.02), -1]), 0
        return self.place.astype(np.float32), {}

    def step(self, action):
        self.place, self.steps = self.place + 0.1 * action, self.steps + 1
        hit, arrived = bool(np.linalg.norm(self.place) < 0.2), bool(self.place[1] > 0.9)
        return self.place.astype(np.float32), float(arrived), hit or arrived, self.steps == 80, {}


def people(count=40):
    """Each goes round a side and at a pace of their own, after a pause."""
    rng, observations, actions = np.random.default_rng(0), [], []
    for _ in range(count):
        steps = rng.integers(24, 70)
        along = np.append(np.zeros(rng.integers(1, 6)), np.linspace(0, 1, steps))
        across = rng.choice([-1, 1]) * rng.uniform(0.4, 0.7) * np.sin(np.pi * along) + rng.uniform(-0.02, 0.02)
        observations.append(np.column_stack([across, 2.1 * along - 1]))
        actions.append(10 * np.diff(observations[-1], axis=0))
    return Trajectories.from_episodes(observations, actions, action_space=PLANE)


@pytest.fixture(scope="module")
def chunked(training_seed):
    data = people()
    model = LAPO(seed=training_seed, policy_steps=1500, policy_width=48, **BRIEF | {"action_steps": 5})
    return model.learn_actions(data).learn_decoder(data, head="linear")


@pytest.mark.learning
def test_people_get_chunks_that_pick_one_way_and_do_not_stay_in_a_pause(chunked):
    assert learned_by(chunked).actor.config.network == "chunks"
    assert evaluate(chunked, Detour(), 10).mean >= 0.8


@pytest.mark.parametrize("algorithm", [PPO, TD3])
def test_chunks_act_the_same_in_predict_in_sb3_and_in_onnx(algorithm, chunked, tmp_path):
    options = {"n_steps": 16, "batch_size": 16} if algorithm is PPO else {"batch_size": 8, "train_freq": 8}
    agent = LatentPolicy.into(algorithm, chunked, Detour(), validate_every=0, critic_warmup_steps=16, **options)
    chunked.save(tmp_path / "model")
    export_onnx(agent, tmp_path / "agent.onnx")
    session, loaded = onnxruntime.InferenceSession(tmp_path / "agent.onnx"), LAPO.load(tmp_path / "model")
    env = wrap_env(chunked, Detour())
    stacked = env.reset(seed=0)[0]
    for _ in range(12):
        action = loaded.predict(stacked[-2:], deterministic=True)[0]
        np.testing.assert_allclose(agent.predict(stacked, deterministic=True)[0], action, atol=1e-4)
        np.testing.assert_allclose(
            session.run(None, {session.get_inputs()[0].name: stacked.reshape(1, -1, 2)})[0][0], action, atol=1e-4
        )
        stacked = env.step(action)[0]
    assert agent.learn(48)._n_updates


def test_a_demonstrator_that_acts_on_the_state_alone_gets_no_chunks():
    rng = np.random.default_rng(0)
    observations = [rng.uniform(-1, 1, 2) * 0.9 ** np.arange(30)[:, None] for _ in range(40)]
    data = Trajectories.from_episodes(
        observations, [np.tanh(-4 * one[:-1]) for one in observations], action_space=PLANE
    )
    model = LAPO(policy_steps=300, **BRIEF | {"action_steps": 5}).learn_actions(data).learn_decoder(data, head="linear")
    assert learned_by(model).actor.config.network == "mlp"


def test_a_decoder_sees_earlier_frames_where_the_state_has_no_velocity():
    def coasting(actions):
        speeds = [0.0]
        for action in actions:
            speeds.append(0.8 * speeds[-1] + action)
        return Trajectories.from_episodes(
            [np.cumsum(speeds)[:, None]], [actions[:, None]], action_space=spaces.Box(-1, 1)
        )

    jerky, smooth = coasting(np.random.default_rng(0).uniform(-1, 1, 300)), coasting(np.sin(np.arange(300) / 9))
    learned = learned_by(LAPO(device="cpu"))
    recordings = features_of(learned, smooth)
    member = Choice(LinearDecoder, "observations").fitted(
        training_set(learned, Labels.of(jerky, None, CPU), recordings)
    )
    assert member.sizes["history"] > 1
    np.testing.assert_allclose(member.estimate(recordings, np.arange(300)), smooth.actions, atol=0.02)
