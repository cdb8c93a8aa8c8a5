"""Bad input gets one sentence with its cause and cure, a non-zero exit, and changes no file."""

from pathlib import Path

import numpy as np
import pytest

from latent_actions.envs import time_limit

ENDLESS = """
import gymnasium

def make():
    return gymnasium.make("LatentActions/PointMass-v0").unwrapped
"""


@pytest.fixture
def refusal(command, contents, tmp_path):
    def sentence(line):
        before = contents(tmp_path)
        lines = command(line, status=1).err.splitlines()
        (message,) = (text for text in lines if not text.startswith(("recording", "[")))
        assert message.startswith("error: ")
        assert "; " in message
        assert message.endswith(".")
        assert contents(tmp_path) == before
        return message

    return sentence


@pytest.fixture
def inputs(run, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # Importing `endless` must leave no file.
    observations = np.random.default_rng(0).normal(size=(200, 4))
    np.savez(tmp_path / "four.npz", observations=observations)
    np.savez(tmp_path / "short.npz", observations=observations[:9])
    np.savez(tmp_path / "many_actions.npz", observations=observations, actions=np.arange(200) % 7)
    np.savez(tmp_path / "empty.npz", observations=observations[:0])
    observations[7, 1] = np.nan
    np.savez(tmp_path / "nan.npz", observations=observations)
    (tmp_path / "endless.py").write_text(ENDLESS)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("mine")


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize("out", ["new", "run --force"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--env Pendulum-v1", "no scripted demonstrator"),
        ("--env Nowhere-v0", "Unknown environment"),
        ("--env CartPole-v1 --dynamics vq --decoder table", "needs a categorical latent"),
        ("--env CartPole-v1 --decoder auto,network", "does not suit"),
        ("--env no_such_module:make", "cannot be imported"),
        ("--env endless:make --epsilon 1", "time limit"),
        ("--env FrozenLake-v1", "no scripted demonstrator"),
        ("--env CartPole-v1 --env-kwargs nonsense", "not a JSON object"),
        ("""--env CartPole-v1 --env-kwargs '{"colour": 1}'""", "does not accept"),
        ("""--env CartPole-v1 --env-kwargs '{"max_episode_steps": 0}'""", "max_episode_steps"),
        ("--env MountainCar-v0 --data four.npz", "matches the recordings"),
        ("--env CartPole-v1 --data nan.npz", "Observation 7 holds NaN"),
        ("--env CartPole-v1 --data empty.npz", "empty"),
        ("--env CartPole-v1 --data short.npz", "record at least"),
        ("--env CartPole-v1 --data missing.npz", "does not exist"),
        ("--env CartPole-v1 --data four.npz --labels 8", "0 known actions"),
        ("--env CartPole-v1 --data many_actions.npz --labels 50", "only 2 actions"),
        ("--env CartPole-v1 --data four.npz --dynamics layers", "needs images"),
        ("--env CartPole-v1 --data four.npz --future 500", "lower `future`"),
        ("--env LatentActions/Forage-v0 --steps 50 --dynamics mixture", "needs vector"),
        ("--env CartPole-v1 --method bc", "--labels"),
        ("--env CartPole-v1 --device nonsense", "not available"),
        ("", "give --env"),
    ],
)
def test_train_refuses_before_it_writes(options, cause, out, refusal, brief, monkeypatch):
    monkeypatch.setattr(time_limit, "LONGEST_EPISODE", 300)
    assert cause in refusal(f"train {brief} {options} --out {out}")
    assert not Path("new").exists()


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train --env CartPole-v1 --out run", "holds a different run"),
        ("train --env CartPole-v1 --out mine --force", "not a run"),
        ("train --env CartPole-v1 --out four.npz", "not a run"),
        ("collect --env Pendulum-v1 --steps 9 --out new", "no scripted demonstrator"),
        ("collect --env CartPole-v1 --steps 0 --out new", "at least 1"),
        ("collect --env CartPole-v1 --steps 9 --out run/data", "not empty"),
        ("collect --env CartPole-v1 --steps 9 --out mine --force", "new or empty folder"),
        ("collect --env CartPole-v1 --steps 9 --policy run/agent.zip --out new", "trained in"),
        ("collect --env CartPole-v1 --steps 9 --policy four.npz --out new", "checkpoint"),
        ("evaluate mine", "not a saved run"),
        ("evaluate run/agent.zip", "give --env"),
        ("evaluate run --env CartPole-v1", "decoded for 5"),
        ("evaluate run --env endless:make", "time limit"),
        ("label run four.npz --out new.csv", "match"),
        ("label run run/data --out mine/notes.txt", "--force"),
    ],
)
def test_other_mistakes(line, cause, refusal, monkeypatch):
    monkeypatch.setattr(time_limit, "LONGEST_EPISODE", 300)
    assert cause in refusal(line)


def test_commands_out_of_order_name_the_missing_stage(command, refusal, training):
    command(f"{training} --until data --out early")
    assert "no agent yet" in refusal("evaluate early")
    assert "no latent actions yet" in refusal("label early early/data --out labels.csv")


def test_an_unknown_command_lists_the_known_ones(command):
    assert "collect, convert" in command("trian", status=2).err


def test_an_unknown_option_is_named(command):
    assert "--colour" in command("collect --env CartPole-v1 --steps 9 --out data --colour red", status=2).err
