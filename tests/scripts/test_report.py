import base64
import io
import json
import os
import pickle
import re
import shlex
import shutil
from html import unescape
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image
from stable_baselines3 import PPO

from latent_actions import EBVAE, LAPO, Trajectories, agents
from latent_actions.agents.reports import charts, decoding, film
from latent_actions.agents.reports.logs import scalars
from latent_actions.agents.reports.markup import tag
from latent_actions.agents.reports.paths import with_relative_paths
from latent_actions.agents.reports.pictures import differences
from latent_actions.agents.reports.subject import Subject
from latent_actions.agents.sb3.checkpoints import save_agent
from latent_actions.envs import collect
from latent_actions.envs.scripted import scripted_demonstrator
from latent_actions.envs.world import WorldEnv
from latent_actions.training import Trainer
from tests.scripts import browser

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = FIXTURES / "format-1"
POINT_MASS = "LatentActions/PointMass-v0"
HOSTILE = '<img src=x onerror=alert(1)> & "it\'s" $HOME'
FAILED = "could not be drawn"


def text(markup):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def cells(markup):
    """Each table as {row's heading: {column's heading: text}}, with ASCII minus signs."""
    tables = []
    for table in re.findall(r"<table.*?</table>", markup.replace("−", "-"), re.DOTALL):
        rows = (re.findall(r"<t[hd][ >].*?</t[hd]>", row) for row in re.findall(r"<tr>.*?</tr>", table))
        (_, *columns), *body = ([text(cell) for cell in row] for row in rows)
        tables.append({heading: dict(zip(columns, row, strict=True)) for heading, *row in body})
        assert len(tables[-1]) == len(body)
    return tables


class Page:
    def __init__(self, path, whole=True):
        self.html = Path(path).read_text(encoding="utf-8")
        self.verdict = text(re.search(r'<p class="verdict">(.*?)</p>', self.html)[1])
        self.parts = dict(re.findall(r'<section id="[^"]*"><h2>(.*?)</h2>(.*?)</section>', self.html, re.DOTALL))
        assert not whole or FAILED not in self.html

    def __getitem__(self, title):
        return text(self.parts[title])

    def tables(self, title):
        return cells(self.parts[title])

    def pictures(self, title):
        encoded = re.findall(r'src="data:image/png;base64,([^"]*)"', self.parts[title])
        return [np.asarray(Image.open(io.BytesIO(base64.b64decode(content)))) for content in encoded]

    @property
    def command(self):
        return unescape(re.sub(r"<[^>]*>", "", re.search(r"<pre>(.*?)</pre>", self.html)[1]))


def read(run, name):
    return json.loads(Path(run, f"{name}.json").read_text())


def with_returns(run, **means):
    """Each within ± 1."""
    stored = {n: {"mean": mean, "interval": [mean - 1, mean + 1], "episodes": 50} for n, mean in means.items()}
    Path(run, "metrics.json").write_text(json.dumps(read(run, "metrics") | {"returns": stored}))


@pytest.fixture(autouse=True)
def nothing_is_unpickled(command, monkeypatch):
    for module, name in ((torch, "load"), (pickle, "load"), (pickle, "loads"), (PPO, "load")):
        monkeypatch.setattr(module, name, None)


@pytest.fixture
def report(command):
    def write(*words, whole=True):
        command(shlex.join(["report", *map(str, words), "--out", "page.html"]))
        return Page("page.html", whole)

    return write


def test_train_leaves_a_page_of_what_it_measured(finished_run):
    page, metrics = Page(finished_run / "report.html"), read(finished_run, "metrics")
    assert list(page.parts) == [
        *("The agent playing", "Returns", "Choosing the decoder", "What each code does", "Codes and actions"),
        *("Diagnosis", "Learning curves", "Reproduce it"),
    ]
    assert 'class="missing' not in page.html
    (table,) = page.tables("Returns")
    assert [heading.split()[0] for heading in table] == list(metrics["returns"])
    for row, result in zip(table.values(), metrics["returns"].values(), strict=True):
        assert row["return"] == f"{result['mean']:.2f} ± {result['interval'][1] - result['mean']:.2f}"
    assert f"{metrics['finetune']['environment_steps']:,} environment steps" in page.verdict
    assert metrics["actions"]["verdict"] in page["Diagnosis"]
    assert all(title in page["Learning curves"] for title in ("Latent actions", "cloning: loss", "return in training"))
    agent, demonstrator = page.pictures("The agent playing")
    side = agent.shape[1]
    assert len(agent) == len(demonstrator) == 17 * side
    assert np.array_equal(agent[:side], demonstrator[:side]) and not np.array_equal(agent, demonstrator)


def test_the_film_is_the_first_episode_of_the_evaluation(command, run, report):
    tuned = agents.load_agent(run, device="cpu")
    with torch.no_grad():
        tuned.policy.mlp_extractor.adjustment.bias[1] = 100  # What fine-tuning learned has to be in it.
    save_agent(tuned, run / "finetuned")
    measured = command("evaluate run --episodes 1").out.split("return ")[1].split()[0]
    agent, demonstrator = report(run)["The agent playing"].replace("−", "-").split("Its demonstrator")
    assert f"16 steps, with a return of {measured}." in agent
    script = scripted_demonstrator(gym.make(POINT_MASS))
    assert f"with a return of {agents.evaluate(script, POINT_MASS, 1).mean:.2f}." in demonstrator


@pytest.mark.parametrize(
    ("policy", "words"),
    [("agent.zip", "All of the same episode"), (".", "All of the same episode"), ("gone", "no longer at")],
)
def test_a_demonstrator_that_is_an_agent_plays(policy, words, run, monkeypatch):
    monkeypatch.undo()  # A checkpoint's weights are read by torch.load.
    subject = Subject.open(run)
    subject.run.settings["policy"] = str(run / policy)
    assert words in film.playing(subject)


@pytest.mark.parametrize(
    ("means", "words"),
    [
        ((0, 20, 15), "75% of the way"),
        ((0, 20, 25), "more than the demonstrator's 20.00"),
        ((0, 20, 1.5), "random play 0.00, and their intervals overlap"),
        ((0, 20, -5), "worse than random play"),
        ((0, 0, 15), "against 0.00 for random play"),
    ],
)
def test_the_verdict_claims_only_what_the_intervals_show(means, words, run, report):
    with_returns(run, random=means[0], demonstrator=means[1], decoded=18, **{"fine-tuned": means[2]})
    page = report(run)
    assert words in page.verdict
    normalised = [row.get("normalised") for row in page.tables("Returns")[0].values()]
    assert normalised == (["0.00", "1.00", "0.90", f"{means[2] / 20:.2f}"] if means[1] else [None] * 4)
    assert ("Fine-tuning lowered the return" in page.html) == (means[2] < 16)


def test_its_command_makes_the_same_run_even_after_one_that_asked_for_less(command, training, run):
    command(f"{training} --until actions --finetune-steps 0 --out run")
    command(Page(run / "report.html").command.removeprefix("latent-actions ") + " --device cpu")
    assert read("run-again", "config")["stages"] == read(run, "config")["stages"]
    assert read("run-again", "metrics") == read(run, "metrics")


def test_the_command_keeps_what_an_earlier_command_settled(command, brief, report, monkeypatch):
    assert "--acting greedy" in report(STORED / "run").command
    for name, steps in (("STEPS", 40), ("IMAGE_STEPS", 60)):
        monkeypatch.setattr(f"latent_actions.agents.runs.inputs.{name}", steps)
    line = f"train --env LatentActions/Forage-v0 {brief} --method bc-all --until data --out run"
    command(line)
    command(f"{line} --steps 60")
    monkeypatch.setattr("latent_actions.agents.runs.inputs.IMAGE_STEPS", 50)
    command(Page("run/report.html").command.removeprefix("latent-actions "))
    assert read("run-again", "config")["stages"] == read("run", "config")["stages"]


def test_the_command_repeats_mixed_precision(command, training, report):
    assert "--mixed-precision" not in report(STORED / "run").command
    command(f"{training} --dynamics free-form --until actions --mixed-precision --out run")
    command(f"{training} --dynamics free-form --until policy --out run")
    assert "--mixed-precision" in Page("run/report.html").command
    collect(POINT_MASS, 400, environments=range(3)).save("data")
    command("train-encoder --data data --steps 4 --width 8 --mixed-precision --out e")
    assert "--mixed-precision" in report("e").command


def test_a_stored_run_shows_what_its_codes_really_do(report):
    page = report(STORED / "run")
    model, data = LAPO.load(STORED / "run", device="cpu"), Trajectories.load(STORED / "run" / "data")
    assert "single episode" in page.verdict and "±" not in page["Returns"]
    assert "no TensorBoard logs" in page["Learning curves"]
    codes = model.label(data)
    for action in (0, 1):
        code = np.bincount(codes[data.actions == action]).argmax()
        decoded, recorded = (table[f"code {code}"][str(action)] for table in page.tables("Codes and actions"))
        assert {decoded, recorded} <= {"99%", "100%"}
        # CartPole's second action pushes the cart to the right.
        (changes,) = page.tables("What each code does")
        assert float(changes[f"code {code}"]["1"]) == pytest.approx((-0.195, 0.195)[action], abs=0.01)


def test_an_image_models_examples_are_recorded_transitions_of_their_code(report):
    assert "give them with --data" in report(STORED / "image-model")["What each code does"]
    page = report(STORED / "image-model", "--data", STORED / "image-data")
    data = Trajectories.load(STORED / "image-data")
    found = Subject.open(STORED / "image-model", data=data).transitions
    held_out = data.split(seed=0)[1]
    labels = LAPO.load(STORED / "image-model", device="cpu").label(held_out)
    pairs = [pair for e in held_out.episodes for pair in zip(e.observations[:-1], e.observations[1:], strict=True)]
    pictures, (height, width, _) = page.pictures("What each code does"), data.observation_shape
    example, clip = next(p for p in pictures if p.shape[1] > width), pictures[0].reshape(-1, height, width, 3)
    for shown in ((example[:, :width], example[:, width + 1 : 2 * width + 1]), *pairwise(clip)):
        assert any(np.array_equal(pairs[row], shown) for row in np.flatnonzero(labels == found.shown[0]))
    assert all(f"Predicted for code {code}" in page.html for code in found.shown)


@pytest.mark.parametrize(
    ("options", "verdict", "part", "words"),
    [
        ("--until data", "stop after its data stage", "What each code does", "not learned its latent actions"),
        ("--until policy --labels 32 --force", "stop after its policy stage", "Codes and actions", "not been decoded"),
        ("--method bc --labels 32", "32 labels and no environment steps", "Latent actions", "cloning on the labels"),
        ("--method ppo", "no labels and 1,024 environment steps", "Returns", "untrained"),
        ("--decoder features --labels 32 --force", "32 labels", "Codes and actions", "no code-to-action table"),
        (
            "--dynamics vq --decoder code --history 2 --future 2",
            "the agent returns",
            "Codes and actions",
            "decoder is a network",
        ),
    ],
)
def test_every_kind_of_run_says_what_it_lacks(options, verdict, part, words, command, training, request):
    if "--force" in options:
        request.getfixturevalue("run")  # Its first stages need not be trained again.
    assert "run/report.html" in command(f"{training} --finetune-steps 0 {options} --out run").out
    page = Page("run/report.html")
    assert verdict in page.verdict
    assert words in page[part]


def test_an_interrupted_run_keeps_no_outdated_page(command, training, run, report, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("latent_actions.agents.runs.stages.finetuned", interrupt)
    command(f"{training} --finetune-steps 9000 --out run", status=130)
    assert not (run / "report.html").exists()
    page = report(run)
    assert "not finished its finetune stage" in page.verdict
    assert "no returns yet" in page["Returns"]


def test_a_page_does_not_keep_a_recording_from_resuming(command, training, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    line = f"{training} --until data --out run"
    with monkeypatch.context() as patch:
        patch.setattr("latent_actions.envs.episode_log.SECONDS_WORTH_SAVING", 0)
        patch.setattr("latent_actions.agents.runs.stages.RunInputs", interrupt)
        command(line, status=130)
    command("report run")
    assert "only checkpoints" in Page("run/report.html").verdict
    command(line)
    assert "after its data stage" in Page("run/report.html").verdict


def test_recordings_that_moved_or_changed_are_not_passed_off_as_the_runs(command, brief, point_mass, report):
    Trajectories(point_mass.episodes[:20]).without_actions().save("data")
    command(f"train --data data {brief} --out run")
    page = Page("run/report.html")
    assert "takes labels, an environment" in page.verdict
    assert "no true actions" in page["Codes and actions"]
    assert report("run").html == page.html
    Path("data").rename("moved")
    assert "no longer at data;" in report("run")["What each code does"]
    assert "--data data " in page.command and str(Path.cwd()) not in page.html + report("run").html
    for line in ("diagnose run", "play run --out a.gif"):
        assert "--data" in command(line, status=1).err
    assert "Example transitions" in report("run", "--data", "moved")["What each code does"]
    Trajectories(point_mass.episodes[20:40]).save("data")
    assert "has changed" in report("run")["What each code does"]
    for line in ("diagnose run", "play run --out a.gif"):
        assert "has changed" in command(line, status=1).err


def test_absolute_paths_become_relative_and_other_text_stays(tmp_path):
    base = tmp_path / "my work"
    words = f"'{base}/a b/x.npz' {tmp_path}/my work 2/y ({base}/-z) /elsewhere/deep/w and/or 3/4 /slash"
    far = os.path.relpath("/elsewhere/deep/w", base)
    expected = f"'a b/x.npz' ../my work 2/y (./-z) {far} and/or 3/4 /slash"
    assert text(with_relative_paths(tag("p", words), [base / "run"])) == expected


def test_damage_costs_only_the_parts_that_it_touches(command, run, monkeypatch):
    next(run.glob("lapo/*.safetensors")).write_bytes(b"")
    monkeypatch.setattr(WorldEnv, "render", lambda _: 1 / 0)
    assert FAILED in command("report run").err
    page = Page(run / "report.html", whole=False)
    assert [title for title in page.parts if FAILED in page[title]] == ["What each code does", "Codes and actions"]
    assert all(words in page["The agent playing"] for words in ("16 steps", "no film", "ZeroDivisionError"))


def test_a_page_that_cannot_be_written_does_not_fail_the_run(command, training, run):
    (run / "report.html").unlink()
    (run / "report.html").mkdir()
    outcome = command(f"{training} --episodes 1 --out run")
    assert "warning: The report could not be written" in outcome.err
    assert "report.html" not in outcome.out
    assert read(run, "metrics")["returns"]["fine-tuned"]["episodes"] == 1


def test_a_procgen_run_has_its_score_levels_and_frames(command, brief):
    game = "--env LatentActions/Procgen-maze-v0 --env-kwargs '{\"max_episode_steps\": 4}' --test-levels 3"
    command(f"train {game} --steps 40 {brief} --policy-steps 1 --network impala --method bc-all --out run")
    page = Page("run/report.html")
    assert "easy test levels of maze" in page["Returns"]
    shown = [row["score"] for row in page.tables("Returns")[0].values()]
    assert shown == [f"{result['score']:.2f}" for result in read("run", "metrics")["returns"].values()]
    assert page.pictures("The agent playing")[0].shape[1:] == (64, 3)
    assert "--test-levels 3" in page.command
    subject = Subject.open(Path("run"))
    assert [subject.action_name(action) for action in (1, 4, 5)] == ["action 1 ←", "action 4 stay", "action 5 ↑"]


def test_a_small_change_is_shown_close_up_and_a_wide_one_whole():
    before = np.zeros((64, 64, 3), np.uint8)
    corner, beside, far = before.copy(), before.copy(), before.copy()
    corner[63, 0] = beside[60, 4] = far[0, 63] = 255
    for afters, pixels in (([before], 0), ([corner], 16), ([corner, beside], 16), ([corner, far], 1)):
        for shown in differences(before, afters):
            assert shown.shape == before.shape
            assert (shown != 255).any(2).sum() == pixels


def test_actions_that_no_code_stands_for_get_no_column(finished_run):
    shares = {0: np.array([0.0, 0.9, 0.0, 0.1]), 1: np.array([0.001, 0.0, 0.0, 0.999])}
    shown = decoding._table(Subject.open(finished_run), shares)
    assert cells(shown) == [{"code 0": {"1": "90%", "3": "10%"}, "code 1": {"1": "·", "3": "100%"}}]
    assert "2 other actions" in shown


def test_an_encoder_shows_its_own_data_and_command_until_it_is_replaced(command, training, report, contents):
    collect(POINT_MASS, 400, environments=range(3)).save("data")
    line = "train-encoder --data data --steps 4 --width 8 --anchor-environments 2 0 1 --tensorboard-log logs --out e"
    command(line)
    command("report e")
    page = Page("e/report.html")
    assert "2-dimensional codes from 3 environments" in page.verdict
    assert "recorded observations" in page["Encoder codes by environment"]
    assert "elbo: loss" in page["Learning curves"]
    command(page.command.removeprefix("latent-actions "))
    assert contents(Path("e-again"))["config.json"] == contents(Path("e"))["config.json"]

    command(f"{training} --finetune-steps 0 --encoder e --out run")
    page = Page("run/report.html")
    assert "the encoder's outputs" in page["What each code does"]
    assert "dimension 1, from" in page["Traversals"]
    command(f"{line} --seed 1 --force")
    assert not Path("e/report.html").exists()
    collect(POINT_MASS, 60, environments=range(3), seed=1).save("data")
    assert "has changed" in report("e")["Encoder codes by environment"]
    EBVAE.load(FIXTURES / "encoder_vectors_v1").save("e")
    page = report("e")
    assert "too alike to pin down 1 of 2" in page.verdict
    assert "draws from the encoder's priors" in page["Encoder codes by environment"]
    assert "does not record the command" in page["Reproduce it"]


def test_runs_are_ranked_only_in_the_same_environment(command, run, report):
    other = shutil.copytree(run, "elsewhere/run")
    with_returns(run, random=0, decoded=5, **{"fine-tuned": 9})
    with_returns(other, random=0, decoded=5, **{"fine-tuned": 12})
    config = read(other, "config")
    config["settings"]["lapo"]["beta"] = 0.5
    Path(other, "config.json").write_text(json.dumps(config))
    command("report run elsewhere/run")
    page = Page("comparison.html")
    assert page.verdict == f"The highest return is 12.00, from elsewhere/run, before 9.00 from {run.parent.name}/run."
    first, second = f"{run.parent.name}/run", "elsewhere/run"
    shown = [
        (re.split(r" (?:no|\d+) label", name)[0], row["return"]) for name, row in page.tables("Returns")[0].items()
    ]
    assert shown == [
        ("random play", "0.00 ± 1.00"),
        *((f"{first}, decoded", "5.00 ± 1.00"), (f"{first}, fine-tuned", "9.00 ± 1.00")),
        *((f"{second}, decoded", "5.00 ± 1.00"), (f"{second}, fine-tuned", "12.00 ± 1.00")),
    ]
    flags = {name: row for name, row in page.tables("Side by side")[0].items() if name.startswith("--")}
    assert flags == {"--beta": {first: "0.01", second: "0.5"}}
    assert len(page.pictures("The agents playing")) == page.html.count("<details>") == 2
    with_returns(other, random=0, decoded=5, **{"fine-tuned": 10})
    assert "their intervals overlap" in report(run, other).verdict
    config["settings"]["env_kwargs"] = {"max_episode_steps": 5}
    Path(other, "config.json").write_text(json.dumps(config))
    assert "not ranked" in report(run, other).verdict


def test_python_writes_the_commands_page(run, report):
    path = agents.report("run", seed=1, out="python.html")
    assert path == Path("python.html")
    assert Page(path).html == report("run", "--seed", 1).html
    assert agents.report(run) == run / "report.html"


def test_a_chart_puts_its_points_at_their_ticks_and_skips_what_is_not_finite():
    chart = charts.lines({1: np.array([[0, 0], [5, np.nan], [10, 4]])}, "steps", "A line")
    across = {label: x for x, label in re.findall(r'<path d="M(\S+) \d+V[^>]*></path><text[^>]*>([^<]*)', chart)}
    down = {label: y for y, label in re.findall(r'<path d="M\d+ (\S+)H[^>]*></path><text[^>]*>([^<]*)', chart)}
    assert f'd="M{across["0"]} {down["0"]}L{across["10"]} {down["4"]}h0" stroke="{charts.colour(1)}"' in chart
    assert float(down["4"]) < float(down["0"]) and float(across["0"]) < float(across["10"])


def test_a_log_that_was_resumed_and_cut_short_is_read(tmp_path):
    for steps, value in (((0, 1, 2), 1.0), ((2, 3, 4), 2.0)):
        with Trainer(0, torch.device("cpu"), tmp_path) as trainer:
            earlier = set(tmp_path.iterdir())
            for step in steps:
                trainer.log("phase", {"loss": value}, step)
    (last,) = set(tmp_path.iterdir()) - earlier
    last.write_bytes(last.read_bytes()[:-9])
    assert scalars(tmp_path)["phase/loss"].tolist() == [[0, 1], [1, 1], [2, 2], [3, 2]]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "nothing to report"),
        ("run nowhere", "not a run, an encoder or a model"),
        ("run/data", "not a run, an encoder or a model"),
        ("run/decoded", "does not describe"),
        ("run ./run", "given twice"),
        ("run --out run/config.json", "one of this command's inputs"),
        ("run --out page.txt", "ends in .html"),
        ("run --data nowhere", "no recordings at"),
        ("run --seed -1", "seed"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(line, words, command, run, contents, tmp_path):
    before = contents(tmp_path)
    assert words in command(f"report {line}", status=1).err
    assert contents(tmp_path) == before


def test_in_a_browser_pages_fit_play_and_keep_names_as_text(run, report, tmp_path):
    if shutil.which("chromium") is None and not os.environ.get("REQUIRE_CHROMIUM"):
        pytest.skip("needs chromium")
    named, config = run.rename(HOSTILE), read(HOSTILE, "config")
    config["settings"]["reading"]["action_names"] = [HOSTILE] * 5
    config["settings"]["labelled"] = f"{'long' * 40}/</pre><script>alert(1)</script>"
    (named / "config.json").write_text(json.dumps(config))
    pages = [
        report(named),
        report(STORED / "image-model", "--data", STORED / "image-data"),
        report(FIXTURES / "encoder_images_v1"),
        report(named, STORED / "run", FIXTURES / "encoder_vectors_v1"),
    ]
    assert {config["settings"]["labelled"], f"{HOSTILE}-again"} <= set(shlex.split(pages[0].command))
    seen = browser.inspect([page.html for page in pages], (360, 1280), tmp_path)
    assert len(seen) == 8
    for page in seen:
        assert (page["overflow"], page["foreign"], page["broken"]) == (0, [], 0), page
        assert page["images"]
        assert not page["returns scroll"]
    for page in seen[:2]:
        assert page["heading"] == HOSTILE
        assert page["film"] == {"start": "0px 0px", "end": "0px 100%", "paused": "paused"}
