import csv
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from latent_actions import LAPO, Trajectories
from latent_actions.agents import evaluate, load_agent
from latent_actions.scripts.main import COMMANDS

POINT_MASS = "LatentActions/PointMass-v0"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_listed_takes_a_seed_and_has_help_that_fits_the_terminal(name, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    listing, options = command("--help").out, command(f"{name} --help").out
    assert name in listing and "--seed" in options
    assert [line for line in (listing + options).splitlines() if len(line) > 80 and "usage:" not in line] == []


def test_trains_help_shows_a_few_of_the_flags_that_it_has(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    usual = re.findall(r"^  (--[\w-]+)", command("train --help").out, re.MULTILINE)
    every = set(re.findall(r"--[\w-]+", command("train --help-all").out))
    assert 20 < len(usual) <= 35
    assert set(usual) < every


def test_collect_records_several_environments_and_can_drop_the_actions(command):
    line = f"collect --env {POINT_MASS} --steps 64 --environments 1 2 --temperature 0.5 --out data"
    assert "recording" in command(line).err
    data = Trajectories.load("data")
    assert (len(data), {episode.environment for episode in data.episodes}) == (64, {1, 2})
    assert data.actions.min() >= 0
    command(f"{line} --no-actions --force")
    assert {file.name.split("-")[-1] for file in Path("data").iterdir()} == {"manifest.json", "observations.npy"}


def test_collect_takes_a_factory_with_settings(command):
    Path("small_lake.py").write_text(
        "import gymnasium\ndef make(size): return gymnasium.make('FrozenLake-v1', map_name=size)"
    )
    command("""collect --env small_lake:make --env-kwargs '{"size": "8x8"}' --epsilon 1 --steps 9 --out data""")
    assert Trajectories.load("data").observation_shape == (64,)


@pytest.mark.parametrize("policy", ["run", "run/agent.zip"])
def test_collect_records_a_trained_agent(policy, command, run, frames_of):
    command(f"collect --env {POINT_MASS} --policy {policy} --epsilon 0 --steps 40 --out data")
    data = Trajectories.load("data")
    np.testing.assert_array_equal(data.actions, load_agent(run).predict(frames_of(data), deterministic=True)[0])


@pytest.mark.parametrize("source", ["run", f"run/agent.zip --env {POINT_MASS}"])
def test_evaluate_prints_the_return_and_films_an_episode(source, command, run):
    printed = command(f"evaluate {source} --episodes 3 --seed 2 --video play.gif").out
    assert str(evaluate(load_agent(run), POINT_MASS, 3, seed=2)) in printed
    with Image.open("play.gif") as video:
        assert video.format == "GIF"


def test_label_writes_a_row_for_each_transition(command, run):
    command("label run run/data --out labels.csv")
    rows = np.loadtxt("labels.csv", int, delimiter=",", skiprows=1)
    model, data = LAPO.load(run), Trajectories.load(run / "data")
    assert rows[15:17, :2].tolist() == [[0, 15], [1, 0]]
    np.testing.assert_array_equal(rows[:, 2:].T, [model.infer_actions(data), model.label(data)])


def test_label_gives_codes_alone_before_there_is_a_decoder(command, training):
    command(f"{training} --until actions --out run")
    command("label run run/data --out labels.csv")
    rows = list(csv.DictReader(Path("labels.csv").read_text().splitlines()))
    assert len(rows) == 160
    assert all(row["action"] == "" and row["code"].isdigit() for row in rows)
