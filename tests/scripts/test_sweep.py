import csv
import json
import os
from pathlib import Path

import pytest

from latent_actions.agents import report, sweep
from latent_actions.envs import collect
from latent_actions.errors import InputError
from latent_actions.jobs import runner

POINT_MASS = "LatentActions/PointMass-v0"
ENV = f'env = "{POINT_MASS}"\n'
BRIEF = ENV + "steps = 100\nmethod = 'bc-all'\npolicy_steps = 2\nfinetune_steps = 0\nepisodes = 2\n"
SWEEP = "sweep grid.toml --out out --device cpu"


def rows(name):
    with Path("out", name).open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def started(monkeypatch, no_report):
    """Runs jobs in this process, which spares each the import of torch, and lists them."""
    names = []

    def run_here(jobs, logs, resources):
        for name, job in jobs.items():
            names.append(name)
            try:
                yield runner.Outcome(name, runner.log_of(name, logs), job())
            except InputError as error:
                yield runner.Outcome(name, runner.log_of(name, logs), failure=str(error))

    monkeypatch.setattr(runner, "run_jobs", run_here)
    return names


def test_a_sweep_of_latent_actions_is_scored_and_drawn(command, started):
    grid = ENV + "steps = 2500\nuntil = 'actions'\nrestarts = 1\naction_steps = 20\nn_codes = 6\n"
    Path("grid.toml").write_text(grid + "[axes]\nepsilon = [0, 1]\n[plot]\ny = ['state_only', 'informativeness']")
    assert "informativeness" in command(SWEEP).out
    sure, random = rows("table.csv")
    assert float(sure["state_only"]) > float(random["state_only"]) + 0.1
    run = Path("out", rows("runs.csv")[1]["run"])
    stored = json.loads((run / "metrics.json").read_text())["actions"]["scores"]
    assert float(random["informativeness"]) == stored["informativeness"]
    assert json.loads(command(f"diagnose {run} --json --device cpu").out)["scores"] == stored
    assert Path("out/table.plot.pdf").read_bytes().startswith(b"%PDF")
    assert "accuracy from the state alone" in Path("out/table.plot.svg").read_text()
    page = report("out").read_text()
    assert "data:image/svg+xml" in page and f"{stored['informativeness']:.2f}" in page

    Path("grid.toml").write_text(grid + "[axes]\nepsilon = [0, 1]\n[plot]\ny = 'determinism'")
    command(SWEEP)
    assert len(started) == 2 and "determinism" in Path("out/table.plot.svg").read_text()


def test_a_sweep_of_encoders_is_scored_against_the_true_states(command, started):
    grid = ENV + "command = 'train-encoder'\nenvironments = [0, 1, 2]\ntransitions = 900\nsteps = 20\nwidth = 16\n"
    Path("grid.toml").write_text(grid + "[axes]\nenv_kwargs.shift = [4]\nseed = [0, 1]")
    command(SWEEP)
    (row,) = rows("table.csv")
    assert float(row["affine_r2_low"]) < float(row["affine_r2"]) and float(row["dimensions"]) == 2
    assert 0.3 < float(row["affine_r2"]) < 0.7  # Two of four dimensions are shifted.
    assert "2 of 2 runs are finished" in command(SWEEP).out and len(started) == 2
    assert "affine r2" in report("out").read_text()
    Path("grid.toml").write_text(BRIEF)
    assert "holds a sweep of train-encoder" in command(SWEEP, status=1).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[plot]\nx = 'beta'", "x is 'beta', which is no axis"),
        ("[plot]\ny = ['reward']", "y has 'reward', which is no column"),
        ("plot = 3", "only `x` and `y`"),
        ("command = 'encoder'", '"train" or "train-encoder"'),
        ("command = 'train-encoder'\nbudget = 3", "train-encoder --help"),
    ],
)
def test_a_mistaken_study_is_refused_before_any_job(command, text, cause):
    Path("grid.toml").write_text(ENV + text)
    assert cause in command(SWEEP, status=1).err and not Path("out").exists()


@pytest.mark.parametrize("name", ["stochasticity", "covariate-shift"])
def test_the_papers_studies_are_known_by_name(command, name):
    assert "to do: " in command(f"sweep {name} --out out --dry-run").out


def test_a_job_leaves_an_ordinary_run_and_its_log(command):
    Path("grid.toml").write_text(BRIEF)
    command(SWEEP)
    (row,) = rows("runs.csv")
    metrics = json.loads(Path("out", row["run"], "metrics.json").read_text())
    assert float(row["decoded"]) == metrics["returns"]["decoded"]["mean"]
    assert "The agent is" in Path("out", row["log"]).read_text()
    assert "1 of 1 runs are finished" in command(SWEEP).out


def test_a_run_that_chose_its_own_number_of_steps_counts_as_finished(command, started, monkeypatch):
    monkeypatch.setattr("latent_actions.agents.runs.inputs.STEPS", 50)
    Path("grid.toml").write_text(ENV + "until = 'data'")
    command(SWEEP)
    assert "1 of 1 runs are finished" in command(SWEEP).out and len(started) == 1


def test_a_failure_is_tabulated_and_only_what_is_left_runs_again(command, started):
    Path("grid.toml").write_text(BRIEF + "[variants.greedy]\nmethod = 'bc'\nlabels = 999\n[variants.all]")
    out = command(SWEEP, status=1).out
    assert "0/1, 1 failed" in out
    assert "The log is out/logs/greedy,seed=0.log" in out
    assert [(row["status"], row["cause"][:10]) for row in rows("runs.csv")] == [
        ("failed", "999 labels"),
        ("finished", ""),
    ]
    assert "failed: 999 labels" in report("out").read_text(encoding="utf-8")

    Path("grid.toml").write_text(BRIEF + "axes.seed = [0, 1]")
    assert "to do: out/runs/seed=1\n" in command(f"{SWEEP} --dry-run").out
    assert "±" in command(SWEEP).out
    assert started == ["greedy,seed=0", "all,seed=0", "seed=1"]
    (row,) = rows("table.csv")
    assert float(row["decoded"]) == pytest.approx(sum(float(run["decoded"]) for run in rows("runs.csv")) / 2)
    page = report("out").read_text(encoding="utf-8").replace("−", "-")
    mean, high = float(row["decoded"]), float(row["decoded_high"])
    assert "2 of 2 runs finished" in page and f"{mean:.2f}<small>± {high - mean:.2f}" in page
    assert "Its demonstrator" in page and "could not be drawn" not in page
    assert "a page of its own" in command("report out out/runs/seed=1", status=1).err


def test_python_gets_the_table_and_resumes_in_silence(command, started, capsys):
    Path("grid.toml").write_text(BRIEF)
    assert sweep("grid.toml", "out", dry_run=True) == [{"runs": 1, "finished": 0, "failed": 0}]
    assert not Path("out").exists()
    (row,) = sweep("grid.toml", "out", seed=3, device="cpu")
    assert {name: str(value) for name, value in row.items()} == {k: v for k, v in rows("table.csv")[0].items() if v}
    capsys.readouterr()
    assert sweep(Path("grid.toml"), Path("out"), seed=[3]) == [row]
    assert started == ["seed=3"] and not capsys.readouterr().out


def test_changed_data_is_noticed_and_redone_only_with_force(command, started):
    Path("grid.toml").write_text("data = 'data'\nuntil = 'data'")
    collect(POINT_MASS, 200).save("data")
    command(SWEEP)
    os.utime("data/manifest.json", (1, 1))
    command(SWEEP)
    command(SWEEP)
    assert len(started) == 2
    collect(POINT_MASS, 200, seed=1).save("data")
    for _ in range(2):
        assert "--force" in command(SWEEP, status=1).out
    command(f"{SWEEP} --force")
    assert rows("runs.csv")[0]["status"] == "finished"


def test_an_adopted_job_does_not_vouch_for_data_that_changed_after_it_began(command, started, monkeypatch):
    Path("grid.toml").write_text("data = 'data'\nuntil = 'data'")
    collect(POINT_MASS, 200).save("data")
    command(SWEEP)
    collect(POINT_MASS, 200, seed=1).save("data")

    def adopt(jobs, logs, resources):
        yield from (runner.Outcome(name, runner.log_of(name, logs), adopted=True) for name in jobs)

    monkeypatch.setattr(runner, "run_jobs", adopt)
    command(SWEEP, status=1)
    assert rows("runs.csv")[0]["status"] == "unfinished"


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (ENV + "n_code = 4", "did you mean n_codes?"),
        (ENV + "[lapo]\nrestart = 1", "did you mean restarts?"),
        (ENV + "[axis]\nseed = [0]", "did you mean axes?"),
        (ENV + "device = 'cpu'", "give --device"),
        (ENV + "mixed-precision = true", "full precision"),
        (ENV + "seed = [0, 1]", "move it under [axes]"),
        (ENV + "[axes]\nsteps = 5", "move it above [axes]"),
        (ENV + "axes.seed = [1, 1]", "a value twice"),
        (ENV + "seed = 1\naxes.seed = [2]", "both fixed and an axis"),
        (ENV + "n_codes = 4\nlapo.n_codes = 5", "given twice"),
        (ENV + "steps = true", "steps is true; give a whole number"),
        (ENV + "[variants.a]\nmethod = 'BC'", "grid.toml, a: There is no method 'BC'; give 'lapo'"),
        (ENV + "[[variants]]\nseed = 1", "[variants.cloning]"),
        (ENV + "axes.method = ['lapo', 'bc']", "method=bc: The bc baseline learns from labels"),
        (ENV + "axes.epsilon = [0.1, 3]", "epsilon=3.0"),
        (ENV + "env_kwargs.distractor = 1", "does not accept"),
        ("axes.env = ['CartPole-v1', 'CartPol-v1']", "Unknown environment 'CartPol-v1'"),
        ("env = 'FrozenLake-v1'", "no scripted demonstrator"),
        ("data = 'nowhere'", "does not exist"),
        ("env = CartPole-v1", "line 1, column 7); write each setting once"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(grid, message, command):
    Path("grid.toml").write_text(grid)
    assert message in command(SWEEP, status=1).err
    assert not Path("out").exists()


def test_a_folder_that_holds_other_runs_is_refused(command):
    Path("grid.toml").write_text(ENV)
    Path("out/runs").mkdir(parents=True)
    assert "not a sweep" in command(SWEEP, status=1).err
