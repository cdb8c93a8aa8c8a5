"""Environments from other packages: how they are named and recorded, and what is said when that fails."""

import sys
import warnings
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

from latent_actions import Trajectories
from latent_actions.agents import evaluate
from latent_actions.agents.sweeps.grid import read_grid
from latent_actions.envs import collect
from latent_actions.envs.demonstrators import Demonstrator
from latent_actions.errors import InputError
from latent_actions.scripts.shell import execute

FLAGS = ("--import errands", "--env errands:filtered")
PACKAGE = """
import gymnasium as gym
import numpy as np

class Mission(gym.Space):
    def contains(self, value):
        return isinstance(value, str)

    def __eq__(self, other):
        return isinstance(other, Mission)

class Errand(gym.Env):
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Dict(view=gym.spaces.Box(0, 1, (3,)), mission=Mission())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return {"view": self.np_random.random(3, np.float32), "mission": "go"}, 0.0, False, False, {}

def filtered():
    return gym.wrappers.FilterObservation(gym.make("Errand-v0"), ["view"])

def steer(observation):
    return int(observation["view"][0] > 0.5)

def pilot():
    return steer

gym.register("Errand-v0", Errand, max_episode_steps=5)
"""


@pytest.fixture
def errands(command, tmp_path):
    """Like MiniGrid, it registers an id when it is imported, and observes text in a space of its own."""
    (tmp_path / "errands.py").write_text(PACKAGE)
    views = np.random.default_rng(0).random((200, 3))
    np.savez(tmp_path / "bare.npz", obs=views)
    np.savez(tmp_path / "whole.npz", **{"obs/view": views, "obs/mission": ["go"] * 200})
    yield
    sys.modules.pop("errands", None)
    gym.registry.pop("Errand-v0", None)


@pytest.mark.usefixtures("errands")
@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ("--env Errand-v0", "package:Errand-v0"),
        ("--env errands:filterd", "errands has no function filterd"),
        ("--env errands:filtered", "--policy agent.zip"),
        ("--env errands:filtered --policy errands:pilt", "errands has no function pilt"),
        ("--env errands:filtered --policy errands:steer", "let it take no arguments"),
        ("--env errands:filtered --policy errands:filtered", "returned a FilterObservation"),
        ("""--env errands:filtered --env-kwargs '{"render_mode": "rgb_array"}'""", "**settings"),
        ("--env errands:Errand-v0 --keys mission", "choose `keys` among view"),
        ("--env errands:Errand-v0 --data bare.npz", "`obs/view`"),
        ("--env errands:Errand-v0 --data whole.npz --keys view mission", "choose `keys` among view"),
    ],
)
def test_a_refusal_names_the_cure(options, cure, command, brief):
    assert cure in command(f"train {options} {brief} --out run", status=1).err


@pytest.mark.usefixtures("errands")
def test_a_factory_makes_the_demonstrator_and_one_flag_opens_the_run_again(command, brief, tmp_path):
    command(f"train --env errands:filtered --policy errands:pilot --steps 96 --epsilon 0 --labels 32 {brief} --out run")
    for episode in Trajectories.load(tmp_path / "run" / "data").episodes:
        assert (episode.actions == (episode.observations[:-1, 0] > 0.5)).all()
    assert "without added noise" in (tmp_path / "run" / "report.html").read_text()
    assert "--import errands" in command("report run").err
    assert "without added noise" not in (tmp_path / "run" / "report.html").read_text()
    command("report run --import errands")
    assert "without added noise" in (tmp_path / "run" / "report.html").read_text()
    assert "--env errands:filtered" in command("evaluate run", status=1).err
    assert len({command(f"evaluate run --episodes 1 {flag}").out for flag in FLAGS}) == 1


def test_a_grid_takes_a_factory_for_no_path(tmp_path):
    (grid := tmp_path / "grid.toml").write_text('env = "CartPole-v1"\npolicy = "errands:pilot"')
    (cell,) = read_grid(grid).cells
    assert str(cell.settings.policy) == "errands:pilot"
    assert not cell.inputs


@pytest.mark.usefixtures("errands")
@pytest.mark.parametrize("source", ["collect --epsilon 1 --steps 9", "convert whole.npz"])
def test_text_is_left_out_with_a_warning(source, command):
    with warnings.catch_warnings():
        warnings.filterwarnings("always", ".*Left out")
        printed = command(f"{source} --env errands:Errand-v0 --out data")
    assert "(3,)" in printed.out and "not being numbers: mission" in printed.err


def test_observations_of_no_fixed_size_are_refused():
    space = gym.spaces.Sequence(gym.spaces.Discrete(2))
    env = gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda observation: (0,), space)
    with pytest.raises(InputError, match=r"Sequence.*TransformObservation"):
        collect(env, 5, epsilon=1)


@pytest.mark.usefixtures("errands")
def test_a_policy_for_other_observations_is_shown_a_dicts_entries():
    policy = Demonstrator(np.zeros, gym.spaces.Box(0, 1, (3,)), gym.spaces.Discrete(2))
    with pytest.raises(InputError, match=r"view: \(3,\), mission: Mission.*wrappers"):
        evaluate(policy, "errands:Errand-v0", 1)


def test_settings_for_an_environment_that_is_already_made_are_refused():
    with pytest.raises(InputError, match="already made"):
        evaluate("random", gym.make("CartPole-v1"), 1, env_kwargs={"max_episode_steps": 3})


def test_gymnasiums_warnings_are_shown_as_plain_text(capsys):
    @dataclass
    class Warns:
        def run(self):
            warnings.simplefilter("always")
            gym.logger.warn("Out of bounds.")

    assert execute(Warns, []) == 0
    assert capsys.readouterr().err == "warning: Out of bounds.\n"
