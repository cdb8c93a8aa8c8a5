import json
from pathlib import Path
from signal import SIGTERM

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DQN, PPO, SAC

from latent_actions.agents import load_agent
from latent_actions.agents.runs.finetuning import CHECKPOINT
from latent_actions.agents.sb3.checkpoints import steps_taken
from tests.scripts import victim
from tests.toy import ROLLOUT


def actions(agent):
    states = np.random.default_rng(0).uniform(-1, 1, (64, *agent.observation_space.shape))
    return agent.predict(states, deterministic=True)[0]


def test_sac_fine_tunes_a_run_that_opens_everywhere(command, brief):
    command("collect --env Pendulum-v1 --steps 400 --epsilon 1 --out data")
    short = """--env-kwargs '{"max_episode_steps": 16}'"""
    line = f"train --env Pendulum-v1 {short} --data data --method bc-all {brief} --algorithm sac --out run"
    command(line)
    start = actions(SAC.load("run/agent.zip"))
    command(f"{line} --finetune-steps {ROLLOUT + 64}")
    agent = load_agent("run")
    assert isinstance(agent, SAC)
    assert agent.num_timesteps == ROLLOUT + 64
    assert not np.array_equal(actions(agent), start)
    np.testing.assert_array_equal(actions(SAC.load("run/agent.zip")), actions(agent))
    assert all(words in Path("run/report.html").read_text() for words in ("steps of SAC", "critic loss"))
    mean = json.loads(Path("run/metrics.json").read_text())["returns"]["fine-tuned"]["mean"]
    for source in ("run", f"run/agent.zip --env Pendulum-v1 {short}"):
        command(f"evaluate {source} --episodes 2 --json returns.json --force --device cpu")
        assert str(mean) in Path("returns.json").read_text()


@pytest.mark.usefixtures("no_report")
def test_another_algorithm_redoes_only_the_fine_tuning_and_resumes(command, training, run, contents):
    line, decoded = f"{training} --algorithm dqn --finetune-steps {2 * ROLLOUT} --out run", contents(run / "decoded")
    assert "stages finetune do not match" in command(line, status=1).err
    assert victim.run(f"{line} --force", victim.at_update, 2, [SIGTERM]) == 128 + SIGTERM
    assert [steps_taken(folder) for folder in run.glob(f"unfinished/*/{CHECKPOINT}")] == [ROLLOUT]
    command(line)
    assert DQN.load("run/agent.zip").num_timesteps == 2 * ROLLOUT
    assert contents(run / "decoded") == decoded


@pytest.mark.usefixtures("no_report")
def test_the_export_follows_the_algorithm_where_nothing_is_fine_tuned(command, training, run):
    command(f"{training} --finetune-steps 0 --force --out run")
    start = actions(PPO.load("run/agent.zip"))
    command(f"{training} --finetune-steps 0 --algorithm dqn --out run")
    np.testing.assert_array_equal(actions(DQN.load("run/agent.zip")), start)


def only_left():
    return ActionMasker(gym.make("CartPole-v1"), lambda _: np.array([True, False]))


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(("name", "algorithm"), [("a2c", A2C), ("maskable-ppo", MaskablePPO)])
def test_on_policy_algorithms_fine_tune_and_extend_a_run(name, algorithm, command, brief):
    line = f"train --env {__name__}:only_left --steps 200 --epsilon 1 --method bc-all {brief} --algorithm {name}"
    for steps in (2 * ROLLOUT, 3 * ROLLOUT):
        command(f"{line} --finetune-steps {steps} --out run")
    for agent in (load_agent("run"), load_agent("run/agent.zip"), algorithm.load("run/agent.zip")):
        assert isinstance(agent, algorithm)
        assert agent._steps_seen == 3 * ROLLOUT


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--algorithm sac", "SAC cannot take the actions Discrete"),
        ("--algorithm maskable-ppo", "needs an `action_masks` method"),
        ("--algorithm dqn --method ppo", "leave out --algorithm"),
        ("--algorithm dqn --hyperparams clip_range=0.1", "clip_range"),
    ],
)
def test_an_algorithm_that_does_not_suit_is_refused_before_any_training(options, cause, command, training):
    assert cause in command(f"{training} {options} --out run", status=1).err
    assert not list(Path("run").rglob("*.json"))
