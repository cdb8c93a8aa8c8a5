from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from latent_actions import InputError, Trajectories
from latent_actions.agents import LatentPPO, ProcgenVecEnv, evaluate, ground
from latent_actions.agents.evaluation.returns import ProcgenEvaluation
from latent_actions.agents.evaluation.scorecard import Entry, aggregates, interquartile_mean
from latent_actions.agents.methods import grounding
from latent_actions.agents.wrappers.adapters import training_env
from latent_actions.data.capture import Capture
from latent_actions.envs import collect, make_procgen
from latent_actions.envs.procgen.options import TEST_LEVELS
from latent_actions.envs.scripted import scripted_demonstrator

MAZE, BIGFISH = "LatentActions/Procgen-maze-v0", "LatentActions/Procgen-bigfish-v0"
SHORT = {"max_episode_steps": 5}


@pytest.fixture(scope="module")
def learned(barely_trained):
    def learn(capture=None, **settings):
        episodes = collect(MAZE, 60, epsilon=1, env_kwargs=SHORT).episodes
        if capture:
            episodes = [replace(episode, observations=capture.fit(episode.observations)) for episode in episodes]
        data = Trajectories(episodes, action_space=make_procgen("maze").action_space, capture=capture or Capture())
        brief = {"dynamics": "sprite", "action_steps": 2, "policy_steps": 2, "batch_size": 4}
        return barely_trained(data, **brief, **settings).learn_decoder(data, head="code")

    return learn


@pytest.fixture(scope="module")
def model(learned):
    return learned(history=2)


def test_the_vec_env_keeps_stable_baselines_contract():
    env, single = ProcgenVecEnv("bigfish", 3, max_episode_steps=60), make_procgen("bigfish", max_episode_steps=60)
    env.seed(3)
    assert (env.reset()[0] == single.reset(seed=3)[0]).all()
    total, length, time_outs = 0.0, 0, set()
    for actions in np.random.default_rng(0).integers(9, size=(500, 3)):
        frames, rewards, dones, infos = env.step(actions)
        frame, reward, terminated, truncated, info = single.step(actions[0])
        total, length = total + reward, length + 1
        assert (rewards[0], dones[0], infos[0]["level"]) == (reward, terminated or truncated, info["level"])
        assert ("episode" in infos[0]) == dones[0]
        if dones[0]:
            assert infos[0]["frame_lost"] or (infos[0]["terminal_observation"] == frame).all()
            assert infos[0]["TimeLimit.truncated"] == truncated
            assert (infos[0]["episode"]["r"], infos[0]["episode"]["l"]) == (total, length)
            total, length, (frame, info) = 0.0, 0, single.reset()
            assert env.reset_infos[0] == info
            time_outs.add(truncated)
        assert (frames[0] == frame).all()
    assert time_outs == {True, False}
    with pytest.raises(InputError, match="DummyVecEnv"):
        env.env_method("reset")


def test_an_agent_trains_in_it_and_raw_returns_are_reported(model):
    env = VecNormalize(ProcgenVecEnv("maze", 2, **SHORT), norm_obs=False)
    agent = LatentPPO.from_pretrained(model, env, n_steps=10, batch_size=20, n_epochs=1, device="cpu").learn(20)
    assert len(agent.ep_info_buffer) >= 4
    returns, lengths = evaluate_policy(agent, agent.env, 4, return_episode_rewards=True)
    assert set(returns) <= {0, 10} and max(lengths) == 5
    with closing(training_env(agent.policy.actor, MAZE, {"num_levels": 1}, 16)) as copies:
        copies.reset()
        assert isinstance(copies.unwrapped, ProcgenVecEnv)
        assert {info["level"] for info in copies.unwrapped.reset_infos} == {0}


@pytest.mark.parametrize("make", [lambda: MAZE, lambda: ProcgenVecEnv("maze", 4)], ids=["id", "VecEnv"])
def test_grounding_spreads_its_steps_over_levels(make, model, monkeypatch):
    taught = []
    monkeypatch.setattr(grounding, "decode", lambda learned, head, labels, *_, **__: taught.append(labels.data))
    ground(model, make(), 128, head="code")
    assert len(taught[-1]) == 128 and len({episode.level for episode in taught[-1].episodes}) >= 8


def test_every_agent_meets_the_same_unseen_levels_however_long_it_lasts():
    script = scripted_demonstrator(make_procgen("maze"))
    expert = evaluate(script, MAZE, 70)
    idle = evaluate(lambda frame: 4, MAZE, 70, env_kwargs=SHORT)
    assert expert.levels == idle.levels and len(set(idle.levels)) == 70 and min(idle.levels) in TEST_LEVELS
    assert (expert.mean, expert.score, idle.mean, idle.score) == (10, 1, 0, -1) and len(set(expert.lengths)) > 9
    assert not set(evaluate("random", MAZE, 9, seed=1, env_kwargs=SHORT).levels) & set(idle.levels)
    assert set(evaluate("random", MAZE, 20, env_kwargs=SHORT | {"num_levels": 2}).levels) == {0, 1}
    assert evaluate(script, make_procgen("maze"), 2).mean == 10


def test_a_model_and_its_agent_play_alike(model, tmp_path):
    agent = LatentPPO.from_pretrained(model, ProcgenVecEnv("maze", 1), device="cpu")
    # Other fish have come by then, even if ours stands still.
    options = {"env_kwargs": {"max_episode_steps": 60}, "deterministic": True}
    found = evaluate(model, BIGFISH, 3, video=tmp_path / "model.gif", **options)
    assert found == evaluate(agent, BIGFISH, 3, video=tmp_path / "agent.gif", **options)
    assert (tmp_path / "model.gif").read_bytes() == (tmp_path / "agent.gif").read_bytes()
    with Image.open(tmp_path / "agent.gif") as video:
        assert video.size == (256, 256) and video.n_frames > 1 and len(video.convert("RGB").getcolors()) > 30


def test_a_model_that_needs_each_copy_wrapped_is_evaluated_too(learned, tmp_path):
    small = learned(Capture("observations", (), (64, 64, 3), None, (16, 16), frame_skip=2, action_repeat=2))
    found = evaluate(small, MAZE, 3, env_kwargs={"max_episode_steps": 6}, video=tmp_path / "play.gif")
    assert max(found.lengths) == 3 and min(found.levels) in TEST_LEVELS and (tmp_path / "play.gif").exists()


def test_a_foreign_checkpoint_gets_the_frames_that_it_was_trained_on():
    agent = PPO("CnnPolicy", VecFrameStack(ProcgenVecEnv("maze", 1), 2), n_steps=64, device="cpu")
    assert max(evaluate(agent, MAZE, 3, env_kwargs=SHORT).lengths) == 5
    with pytest.raises(InputError, match="trained in"):
        evaluate(PPO("MlpPolicy", "CartPole-v1", device="cpu"), MAZE, 1)


def test_the_interquartile_mean_ignores_outliers_and_weighs_games_equally():
    assert interquartile_mean([[-50], [1], [3], [90]]) == (2, None)
    assert interquartile_mean([[0, 0, 0, 0, 0], [1]])[0] == 0.5
    # Games differ and their runs agree, so resampling within each game changes nothing.
    assert interquartile_mean([[0, 0], [1, 1]]) == (0.5, [0.5, 0.5])
    runs = np.random.default_rng(0).normal(0.5, 0.1, (4, 25))
    value, (low, high) = interquartile_mean(runs)
    assert low < value < high and high - low == pytest.approx(2 * 1.96 * 0.11 / 10, rel=0.3)


def test_scores_are_aggregated_within_a_split_and_difficulty():
    def entry(game, mean, split="unseen", difficulty="easy"):
        return Entry("", "", split, True, 0, ProcgenEvaluation((mean,), (1,), (0,), game, difficulty, ""))

    apart = [entry("maze", 0, "training"), entry("maze", 7, difficulty="hard"), entry("maze", 7, difficulty="memory")]
    assert [e.result.score for e in apart] == [-1, 0.5, None]
    (found,) = aggregates([entry("maze", 7.5), entry("bigfish", 40), *apart])
    assert (found["split"], found["games"], found["interquartile_mean"]) == ("unseen", 2, 0.75)
