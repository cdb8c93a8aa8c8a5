"""A run notices that the user's own environment, class or loss has been edited."""

import importlib
import sys
from functools import partial
from pathlib import Path

import pytest

from latent_actions.agents.encoders.settings import EncoderRunSettings
from latent_actions.agents.encoders.shifted import Shifted
from latent_actions.agents.sweeps.commands import COMMANDS
from latent_actions.envs import collect
from tests.toy import toy_sizes  # noqa: F401

MODULE = """
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

from edited_constants import BONUS

WEIGHT = 0.1
UNUSED = 1


class Generous(CartPoleEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + BONUS, *rest


def make():
    return gym.wrappers.TimeLimit(Generous(), 20)


def size(step):
    return step.values["loss"].abs()


def penalty(step):
    return WEIGHT * size(step)
"""
SENSOR = """
import gymnasium as gym


def make(**settings):
    env = gym.make("LatentActions/PointMass-v0", **settings)
    return gym.wrappers.TransformObservation(env, lambda seen: +seen, env.observation_space)
"""
LINE = (
    "train --env edited:make --data data --labels 32 --extra-loss edited:penalty --restarts 1 --episodes 2 "
    "--finetune-steps 0 --device cpu --out run"
)
pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("no_report")]


@pytest.fixture
def write(command, monkeypatch):
    """Saves the user's modules, which the next command imports as a new process would."""

    def forget():
        for name in ("edited", "edited_constants"):
            sys.modules.pop(name, None)

    def save(module=MODULE, bonus=0):
        Path("edited.py").write_text(module)
        Path("edited_constants.py").write_text(f"BONUS = {bonus}")
        forget()
        importlib.invalidate_caches()

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield save
    forget()


def test_an_edit_is_noticed_and_what_cannot_matter_is_not(write, command, cart_pole):
    cart_pole.save("data")
    write()
    first = command(LINE).out

    write("# A comment.\n" + MODULE.replace("UNUSED = 1", "UNUSED = 2"))
    assert "[" not in command(LINE).err

    for edited in (MODULE.replace("0.1", "0.2"), MODULE.replace(".abs()", ".square()")):
        write(edited)
        assert "stages actions, decoder do not match" in (error := command(LINE, 1).err)
        assert "the extra loss's code changed" in error

    write(bonus=100)  # No stage acted in the environment, so only the returns are out of date.
    again = command(LINE)
    assert "Evaluating" in again.err and "Learning" not in again.err
    assert again.out.partition("unseen episodes")[2] != first.partition("unseen episodes")[2]

    exploring = LINE.replace("--labels 32", "--no-actions --explore-steps 32")
    command(f"{exploring} --force")
    write(bonus=1)
    assert "the environment's code changed" in command(exploring, 1).err


def test_an_encoder_of_an_edited_environment_is_not_passed_off_as_current(write, command, contents):
    line = "train-encoder --env edited:make --environments 0 1 2 --transitions 300 --steps 4 --device cpu --out encoder"
    stamp = partial(COMMANDS["train-encoder"].code, EncoderRunSettings(env="edited:make"))
    write(SENSOR)
    command(line)
    made, swept = contents(Path("encoder")), stamp()

    write("# A comment.\n" + SENSOR)
    command(line)
    write(SENSOR.replace("+seen", "-seen"))
    assert "code of the environment" in command(line, 1).err and contents(Path("encoder")) == made
    assert stamp() != swept
    command(f"{line} --force")
    assert contents(Path("encoder")) != made


def test_a_run_does_not_keep_its_own_encoder_of_an_edited_environment(write, command, monkeypatch):
    monkeypatch.setattr(Shifted, "record_enough", lambda self, *_, **__: collect(self.env, 500, environments=range(5)))
    line = "train --env edited:make --epsilon 1 --steps 100 --encoder-from shifts --until data --device cpu --out run"
    write(SENSOR)
    assert "Anchors" in command(line).out and "Anchors" not in command(line).out
    write(SENSOR.replace("+seen", "-seen"))
    assert "Anchors" in command(f"{line} --force").out
