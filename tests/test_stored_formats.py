"""What a release stored must load for ever. Add fixtures for a new format; never rewrite these."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import PPO

from latent_actions import LAPO, Trajectories
from latent_actions.agents import evaluate, load_agent
from latent_actions.agents.sweeps.folder import SweepFolder
from latent_actions.agents.sweeps.grid import read_grid
from tests import toy

STORED = Path(__file__).parent / "fixtures" / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture(scope="module")
def data():
    return Trajectories.load(STORED / "run" / "data")


def test_the_dataset_is_whole(data):
    assert [len(episode) for episode in data.episodes] == EXPECTED["lengths"]
    assert data.actions[:64].tolist() == EXPECTED["actions"]
    assert data.action_space.n == 2
    assert data.episodes[0].observations[1] == pytest.approx(EXPECTED["observation"])
    assert data.episodes[0].rewards.sum() == EXPECTED["lengths"][0]


def test_the_model_labels_as_it_did(data):
    model = LAPO.load(STORED / "run" / "lapo", device="cpu")
    assert model.label(data)[:64].tolist() == EXPECTED["codes"]
    assert np.mean(model.infer_actions(data) == data.actions) > 0.99


def test_the_image_model_labels_as_it_did():
    model = LAPO.load(STORED / "image-model", device="cpu")
    assert model.label(Trajectories.load(STORED / "image-data")).tolist() == EXPECTED["image_codes"]


@pytest.mark.parametrize(
    "load",
    [
        lambda run: load_agent(run, device="cpu"),
        pytest.param(
            lambda run: PPO.load(run / "agent.zip", device="cpu"),
            marks=pytest.mark.skipif(np.__version__ < "2", reason="It holds pickles of NumPy 2."),
        ),
    ],
    ids=["run", "agent.zip"],
)
def test_the_agent_acts_as_it_did(data, load):
    agent = load(STORED / "run")
    observations = agent.policy.obs_to_tensor(np.array(data.episodes[0].observations[:8]))[0]
    probabilities = agent.policy.get_distribution(observations).distribution.probs[:, 1]
    assert probabilities.tolist() == pytest.approx(EXPECTED["probabilities"], abs=1e-4)
    assert evaluate(agent, "CartPole-v1", 2).mean > 200


def test_the_run_can_be_extended(command, monkeypatch):
    monkeypatch.setattr("latent_actions.agents.sb3.defaults.ROLLOUT", toy.ROLLOUT)
    shutil.copytree(STORED / "run", "run")
    command(f"{EXPECTED['command']} --history 1 --decoder code --finetune-steps 1 --out run")
    assert list(json.loads(Path("run/config.json").read_text())["stages"])[-1] == "finetune"


def test_the_sweep_knows_its_runs(tmp_path):
    earlier = "history = 1\nexplore_steps = 256\n"
    (grid := tmp_path / "grid.toml").write_text((STORED / "sweep" / "grid.toml").read_text() + earlier)
    folder = SweepFolder.open_or_new(STORED / "sweep")
    stored = list(folder.runs)
    assert folder.place(read_grid(grid).cells) == stored
