import json
import shutil

import gymnasium as gym
import pytest
from stable_baselines3 import PPO

from latent_actions import EBVAE, LAPO
from latent_actions.agents import evaluate, load_agent
from latent_actions.agents.encoders import shifted
from latent_actions.ebvae import EncodeObservation
from latent_actions.envs import collect, shifts, start_states

ENV, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"
QUICK = "--steps 4 --width 8 --restarts 1 --device cpu"
SENSOR = {"sensor_seed": 1, "observation_size": 16}
NEW_SENSOR = f"--env-kwargs '{json.dumps(SENSOR)}'"
pytestmark = [pytest.mark.filterwarnings("default::UserWarning"), pytest.mark.usefixtures("no_report")]


@pytest.fixture(scope="module")
def data():
    return collect(ENV, 500, environments=range(5)).without_actions()


@pytest.fixture
def recordings(data, tmp_path):
    data.save(tmp_path / "data")


def mean_return(outcome):
    return float(outcome.out.split("return ")[1].split()[0])


def test_lapo_acts_on_codes_and_its_agent_outlives_the_sensor(command, brief, tmp_path):
    """How much of its return an agent keeps is tested with `examples/swap_encoder.py`."""
    for seed, (name, sensor) in enumerate({"old": "", "new": NEW_SENSOR}.items()):
        recording = f"--steps 400 --epsilon 1 --environments 0 1 2 3 4 --no-actions --seed {seed} {sensor}"
        command(f"collect --env {ENV} {recording} --out {name}_data")
        trained = command(f"train-encoder --data {name}_data --out {name} {QUICK} --seed {seed}")
        assert "4-dimensional codes from 5 environments" in trained.out
    command(f"train --env {ENV} --steps 320 --labels 64 --encoder old {brief} --finetune-steps 1 --out run")
    assert LAPO.load("run").preprocessing.observation_shape == (4,)
    unchanged = command("evaluate run --episodes 3 --encoder old")
    same = mean_return(unchanged)
    assert "unsafe" not in unchanged.err
    command(f"train-encoder --data old_data --out reseeded {QUICK} --seed 5 --like old")
    assert "unsafe: in the run's own environment" in command("evaluate run --episodes 1 --encoder reseeded").err
    shutil.rmtree("old")
    own = mean_return(command("evaluate run --episodes 3"))
    assert same == own
    assert evaluate(PPO.load("run/agent.zip", device="cpu"), ENV, 3).mean == pytest.approx(own, abs=0.01)
    # PPO's only update was the critic's, so the agent still acts as the model does.
    on_codes = evaluate(LAPO.load("run"), EncodeObservation(gym.make(ENV, **SENSOR), "new"), 3)
    assert str(on_codes) in command(f"evaluate run --episodes 3 --encoder new {NEW_SENSOR}").out
    command("label run run/data --out labels.csv")
    assert len((tmp_path / "labels.csv").read_text().splitlines()) == 321


def test_an_environment_alone_gives_an_encoder_and_one_of_drawn_frames_gives_an_agent(command, brief, monkeypatch):
    monkeypatch.setattr(shifts, "ENVIRONMENTS", 12)
    monkeypatch.setattr(shifts, "LEGS", 1)
    monkeypatch.setattr(shifts, "LEG_STEPS", 1)
    monkeypatch.setattr(start_states, "ROUNDS", 1)
    monkeypatch.setattr(shifted, "MOST_ROUNDS", 2)
    line = f"train-encoder --env {FORAGE} --render --transitions 384 --latent-dim 9 {QUICK}"
    assert "do not differ" in command(f"{line} --out encoder", 1).err
    trained = command(f"{line} --allow-unidentified --force --out encoder")
    assert "After 768 transitions" in trained.err
    assert "9-dimensional codes from 12 environments" in trained.out
    command(f"train --env {FORAGE} --steps 96 --method bc-all --history 2 --encoder encoder {brief} --out run")
    assert load_agent("run", device="cpu").policy.actor.config.preprocessing.history == 3
    command("evaluate run --episodes 1 --encoder encoder")
    assert "give videos" in command(f"train --env CartPole-v1 --encoder encoder {brief} --out other", status=1).err
    other = command("train-encoder --env Pendulum-v1 --like encoder --out other", status=1)
    assert "do not match the old encoder's" in other.err


def test_one_command_leads_from_several_environments_to_an_agent(command, brief, recordings):
    line = f"train --env {ENV} --data data --encoder-from environment --explore-steps 16 {brief} --out run"
    assert "4-dimensional codes" in command(line).out
    assert load_agent("run", device="cpu").policy.actor.encoder is not None
    assert "4-dimensional codes" not in command(line).out
    command(f"collect --env {ENV} --steps 100 --environments 0 1 2 3 4 --out data --force")
    assert "encoder from other settings, data or code" in command(f"{line} --force", status=1).err


@pytest.mark.parametrize("options", ["--history 2 --explore-steps 16", "--method ppo", "--method bc-all"])
def test_every_method_keeps_its_encoder_and_another_one_is_another_run(options, command, brief, recordings):
    command(f"train-encoder --data data --out first {QUICK}")
    command(f"train-encoder --data data --out second {QUICK} --latent-dim 2")
    line = f"train --env {ENV} --steps 96 {brief} {options} --out run --encoder"
    command(f"{line} first")
    stored = load_agent("run", device="cpu").policy.actor.encoder
    assert stored.flow.matrix.tolist() == EBVAE.load("first").learned.model.encoder.flow.matrix.tolist()
    assert "different run" in command(f"{line} second", status=1).err
    assert "encoder of that size" in command("evaluate run --encoder second", status=1).err
    if "history" in options:
        command("diagnose run")


def test_an_encoder_goes_in_front_of_a_checkpoint_that_was_trained_on_codes(command, recordings):
    command(f"train-encoder --data data --out encoder {QUICK}")
    env = EncodeObservation(gym.make(ENV), "encoder")
    agent = PPO("MlpPolicy", env, device="cpu", seed=0)
    agent.save("agent")
    found = mean_return(command(f"evaluate agent.zip --env {ENV} --episodes 3 --encoder encoder"))
    assert found == pytest.approx(evaluate(agent, env, 3).mean, abs=0.01)
    PPO("MlpPolicy", ENV, device="cpu").save("raw")
    assert "trained with --encoder" in command(f"evaluate raw.zip --env {ENV} --encoder encoder", status=1).err


@pytest.mark.parametrize(
    "options",
    [
        "--anchor-environments 3 0",
        "--anchors canonical --anchor-environments 3 0",
        """--anchors means --anchor-values '{"3": [0], "0": [2]}'""",
        """--anchors metadata --anchor-values '{"3": [0], "0": [2]}'""",
    ],
)
def test_anchors_are_named_on_the_command_line(options, command, recordings):
    command(f"train-encoder --data data --out encoder {QUICK} {options}")
    encoder = EBVAE.load("encoder")
    assert (encoder.latent_dim, encoder.environments) == (1, (3, 0, 1, 2, 4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--latent-dim 5", "--allow-unidentified"),
        ("--env CartPole-v1", "one of --env and --data"),
        ("--render", "give --env"),
        ("--environments-from level", "does not say which environment"),
        ("--anchors means", "--anchor-values"),
        ("--anchor-environments 0 moon", "'moon' is not among"),
        ("--out data --force", "is one of this command's inputs"),
        ("--out . --force", "not a latent-actions encoder"),
    ],
)
def test_bad_input_is_refused(options, message, command, recordings):
    assert message in command(f"train-encoder --data data --out encoder {QUICK} {options}", status=1).err
