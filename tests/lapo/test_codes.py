"""Rollouts, names and suggestions, mostly on a stored model whose two codes are CartPole's actions."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO

from latent_actions import LAPO, ImaginedEnv, InputError, Trajectories
from latent_actions.lapo.codes.suggestions import facility_location, similarities
from latent_actions.lapo.model import learned_by

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def model():
    return LAPO.load(STORED / "run", device="cpu")


@pytest.fixture(scope="module")
def data():
    return Trajectories.load(STORED / "run" / "data")


@pytest.fixture
def pushes(model, data):
    """The codes of left and right."""
    return [int(np.bincount(model.label(data)[data.actions == action]).argmax()) for action in (0, 1)]


def test_a_rollout_follows_the_real_system_under_codes_that_were_never_recorded(model, pushes):
    env, actions = gym.make("CartPole-v1"), [1, 1, 0, 1, 0, 0, 0]
    start = env.reset(seed=0)[0]
    real = np.array([env.step(action)[0] for action in actions])
    codes = np.take(pushes, actions)
    imagined = model.imagine(start, codes)
    assert np.square(imagined - real).mean() < 0.01 * np.square(start - real).mean()
    both = model.imagine([start, real[0]], [codes[:-1], codes[1:]])
    np.testing.assert_allclose(both[0], imagined[:-1], atol=1e-5)
    np.testing.assert_allclose(both[1], imagined[1:], atol=0.02)


def test_a_vector_latent_with_history_and_future_rolls_out_as_its_environment_steps(barely_trained, data):
    model = barely_trained(data, dynamics="continuous", history=2, future=2, action_steps=2, policy_steps=1)
    env, frames = ImaginedEnv(model, data), data.episodes[0].observations
    env.reset(options={"row": 3})
    stepped = [env.step(0)[0] for _ in range(3)]
    imagined = model.imagine(frames[:4], [env.codes[0]] * 3, videos=data)
    np.testing.assert_allclose(imagined[1::2], stepped, atol=1e-5)
    assert not np.allclose(imagined, model.imagine(frames[3], [env.codes[0]] * 3, videos=data))
    learned_by(model).recordings = None
    with pytest.raises(InputError, match="as `videos`"):
        model.imagine(frames[0], [0])


def test_images_come_back_as_they_are_recorded(monkeypatch):
    model, data = LAPO.load(STORED / "image-model", device="cpu"), Trajectories.load(STORED / "image-data")
    check_env(ImaginedEnv(model, data, render_mode="rgb_array"), skip_render_check=True)
    monkeypatch.setattr(learned_by(model).dynamics, "imagine", lambda past, latent: past[:, -1:].roll(1, 4))
    frame = data.episodes[0].observations[0]
    np.testing.assert_array_equal(model.imagine(frame, [0, 0]), [np.roll(frame, shift, 1) for shift in (1, 2)])


def test_symbols_stay_symbols_in_a_rollout(barely_trained):
    grids = Trajectories.from_episodes(list(np.random.default_rng(0).integers(3, size=(8, 9, 2, 2, 2))))
    model = barely_trained(grids, dynamics="free-form", action_steps=1, policy_steps=1)
    first, second = model.imagine(grids.episodes[0].observations[0], [0, 1])
    assert first.shape == (2, 2, 2) and set(first.ravel()) <= {0, 1, 2}
    np.testing.assert_array_equal(model.imagine(first, [1])[0], second)


@pytest.mark.parametrize(
    ("starts", "codes", "words"),
    [(1, [99], "no code 99"), (1, [-1], "no code -1"), (1, [0.5], "whole"), (3, [0] * 3, "as many"), (3, [[0]], "3 s")],
)
def test_what_cannot_be_imagined_is_refused(starts, codes, words, model):
    with pytest.raises(InputError, match=words):
        model.imagine(np.zeros((starts, 4)), codes)


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_the_model_is_an_environment_that_stable_baselines_trains_in(model, data, pushes):
    env = ImaginedEnv(model, data, reward=lambda before, code, after: after[1] - before[1], horizon=2)
    check_env(env, skip_render_check=True)
    assert sorted(pushes) == env.codes
    env.reset(seed=0)
    left, right = (env.step(env.codes.index(code))[1:4] for code in pushes)
    assert (left, right) == (
        (pytest.approx(-0.195, abs=0.02), False, False),
        (pytest.approx(0.195, abs=0.02), False, True),
    )
    agent = PPO("MlpPolicy", env, 0.03, 64, 64, 4, gamma=0, seed=0, device="cpu").learn(64)
    assert env.codes[agent.predict(np.zeros(4), deterministic=True)[0]] == pushes[1]


def test_named_codes_decode_with_no_labels(model, data, pushes):
    videos = data.without_actions()
    for actions in ((0, 1), (1, 0)):
        model.name_codes(dict(zip(pushes, actions, strict=True)), videos=videos)
        assert (model.infer_actions(videos) == np.take(actions, data.actions)).mean() > 0.98
    with pytest.warns(UserWarning) as caught:
        model.name_codes({pushes[1]: 1}, videos=videos)
    assert f"No action is named for code {pushes[0]}" in str(caught[0].message)
    for names, words in (({99: 0}, "Code 99"), ({0: "left"}, "index"), ({}, "index")):
        with pytest.raises(InputError, match=words):
            model.name_codes(names, videos=videos)


def test_suggestions_cover_the_codes_and_ignore_the_actions_and_the_held_out_part(model, data):
    rows = model.suggest(data, 40)
    assert len(set(rows)) == 40 and set(data.actions[rows[:2]]) == {0, 1}
    np.testing.assert_array_equal(model.suggest(data.without_actions(), 5), rows[:5])
    starts = np.concatenate([episode.observations[:-1] for episode in data.episodes])[rows]
    held_out = np.concatenate([episode.observations[:-1] for episode in data.split(seed=model.seed)[1].episodes])
    assert not (starts[:, None] == held_out).all(2).any()
    with pytest.raises(InputError, match="ask for fewer"):
        model.suggest(data, len(data))


def test_a_small_cluster_gets_a_label_before_a_large_one_gets_a_second():
    clusters = torch.repeat_interleave(torch.tensor([150, 30, 10]))
    features = torch.eye(3)[clusters] + 0.01 * torch.randn(190, 3, generator=torch.Generator().manual_seed(0))
    assert clusters[facility_location(similarities(features, torch.zeros(190)), 3)].tolist() == [0, 1, 2]
