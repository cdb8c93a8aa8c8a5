"""A command deletes and replaces only what it wrote, and never one of its inputs."""

import json
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from latent_actions import InputError, Trajectories
from latent_actions.agents import evaluate, export_onnx
from latent_actions.agents.evaluation.video import SIGNATURE, write_video
from latent_actions.scripts.outputs import is_foreign

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
RELEASED_PAGE = (
    '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" '
    'content="default-src &#x27;none&#x27;; img-src data:; style-src &#x27;unsafe-inline&#x27;"><meta name="viewport" '
    'content="width=device-width, initial-scale=1"><title>run · latent-actions</title><style>'
)


def test_a_report_replaces_a_report_and_another_page_only_by_force(command):
    page, line = Path("index.html"), f"report {STORED / 'image-model'} --out index.html"
    mine = "<title>My notes · latent-actions</title>"
    page.write_text(mine, encoding="utf-8")
    assert "--force" in command(line, 1).err
    assert page.read_text(encoding="utf-8") == mine
    command(f"{line} --force")
    written = page.read_bytes()
    command(line)
    page.write_text(RELEASED_PAGE, encoding="utf-8")
    command(line)
    assert page.read_bytes() == written


def put_notes(*folders):
    """Files of the user's in each folder, some with names like ours."""
    names = ("notes.txt", "mine/config.json", "shard-0123abcd-00000-actions copy.npy", "film.mp4.partial")
    files = [Path(folder, name) for folder in folders for name in names]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    return files


def kept(files):
    return all(file.read_text() == "mine" for file in files)


@pytest.fixture
def recording(command):
    np.savez("b.npz", obs=np.random.default_rng(0).normal(size=(60, 4)).cumsum(0))


@pytest.fixture
def stored_run(command):
    return shutil.copytree(STORED / "run", Path("run"))


def test_a_forced_run_deletes_only_what_it_wrote(command, brief, stored_run, recording):
    checkpoint = f"unfinished/finetune-{'0' * 16}"
    shutil.copytree("run/decoded", f"run/{checkpoint}/agent")
    folders = ["data", "lapo", "encoder", "decoded", "finetuned", "tensorboard/actions", "data.partial"]
    notes = put_notes(*(stored_run / name for name in [*folders, checkpoint, f"{checkpoint}/agent"]))
    notes.append(stored_run / "report.html")
    notes[-1].write_text("mine")
    old = [*stored_run.rglob("*.safetensors"), *stored_run.glob("data/shard-eb8*")]
    line = f"train --env CartPole-v1 --steps 200 --labels 16 {brief} --out run"
    command(f"{line} --force")
    logs = list(stored_run.glob("tensorboard/actions/events*"))
    command(f"{line} --force --seed 1 --until actions")
    command(f"{line} --seed 1 --until actions")
    assert kept(notes)
    assert logs
    assert not [file for file in [*old, *logs, stored_run / "agent.zip"] if file.exists()]
    command("label run b.npz --out labels.csv")


def test_a_dataset_or_encoder_of_the_users_in_a_run_is_not_the_runs(command, brief, recording, contents):
    line = f"train --data b.npz {brief} --until actions --out run"
    command(line)
    shutil.copytree(STORED / "run" / "data", "run/data")
    shutil.copytree(STORED.parent / "encoder_vectors_v1", "run/encoder")
    theirs = [contents(Path("run", name)) for name in ("data", "encoder")]
    command(f"{line} --seed 1 --force")
    assert [contents(Path("run", name)) for name in ("data", "encoder")] == theirs
    command("label run b.npz --out labels.csv")
    before = contents(Path("run"))
    assert "not written by this run" in command(f"train --env CartPole-v1 {brief} --out run --force", 1).err
    assert contents(Path("run")) == before


@pytest.mark.parametrize(
    "line",
    [
        "label run b.npz --out b.npz",
        "label run link.npz --out b.npz --force",
        "label run folder --out b.npz --force",
        "label run b.npz --out run/config.json --force",
        "label run/lapo b.npz --out run/config.json --force",
        "evaluate run --json run/metrics.json --force",
        "evaluate run/agent --env CartPole-v1 --csv run/agent.zip --force",
        "convert run/data --out run/../run/data --force",
        "convert run/data/shard-eb8a7f40-00000-observations.npy --out run/data --force",
        "convert run --pattern *-observations.npy --out run/data --force",
        "collect --env CartPole-v1 --steps 9 --policy run --out run/data --force",
        "train-encoder --data run/data --out run/data --force",
        "train --env CartPole-v1 --policy run --out run --force",
        "train --env CartPole-v1 --policy run/agent.zip --out run --force",
        "train --env CartPole-v1 --labelled run/data --out run --force",
    ],
)
def test_an_output_is_never_an_input(line, command, stored_run, recording, contents, tmp_path):
    Path("folder").mkdir()
    for link in ("link.npz", "folder/link.npz"):
        Path(link).symlink_to(tmp_path / "b.npz")
    before = contents(tmp_path)
    complaint = command(line, 1).err
    assert "input" in complaint
    assert "--force" not in complaint
    assert contents(tmp_path) == before


def test_only_a_gif_of_ours_is_replaced(command, stored_run):
    Image.new("RGB", (8, 8)).save("mine.gif")
    mine, forage = Path("mine.gif").read_bytes(), ("random", "LatentActions/Forage-v0", 1)
    for line in ("play run --steps 1 --out", "evaluate run --video"):
        assert "--force" in command(f"{line} mine.gif", 1).err
    with pytest.raises(InputError, match="force=True"):
        evaluate(*forage, video="mine.gif")
    assert Path("mine.gif").read_bytes() == mine
    command("play run --steps 1 --out mine.gif --force")
    evaluate(*forage, video="mine.gif", env_kwargs={"max_episode_steps": 2})
    command("play run --steps 1 --out mine.gif")


@pytest.mark.parametrize(
    "line",
    [
        "label run b.npz --out x.npz",
        "label run/lapo b.npz --out known.csv",
        "evaluate run --csv x.npz",
        "evaluate run/agent.zip --env CartPole-v1 --json x.npz",
        "evaluate run --csv expert.zip",
        "play run --out gifs/ours.gif",
        "play run --out gifs/new.gif",
        "evaluate run --video gifs/ours.gif",
        "collect --env CartPole-v1 --steps 9 --policy run --out dataset",
    ],
)
def test_what_a_run_learned_from_is_an_input_too(line, command, stored_run, recording, contents, tmp_path):
    shutil.copy("b.npz", "x.npz")
    shutil.copytree("run/data", "dataset")
    Path("expert.zip").write_text("mine")
    Path("known.csv").write_text("episode,step,action\n0,0,1\n")
    write_video("gifs/ours.gif", [Image.new("RGB", (8, 8))], {})
    config = json.loads(Path("run/config.json").read_text())
    data = next((name for name in ("gifs", "dataset") if name in line), "x.npz")
    inputs = {"data": data, "labelled": "known.csv", "policy": "expert"}
    config["settings"] |= {name: str(tmp_path / path) for name, path in inputs.items()}
    Path("run/config.json").write_text(json.dumps(config))
    before = contents(tmp_path)
    assert "inputs" in command(f"{line} --force", 1).err
    assert contents(tmp_path) == before


def test_an_earlier_video_in_a_zoo_folder_is_no_recording(tmp_path):
    for name in ("args.yml", "config.yml"):
        (tmp_path / name).write_text("{}")
    write_video(tmp_path / "play.gif", [Image.new("RGB", (8, 8))], {})
    assert not is_foreign(tmp_path / "play.gif", [tmp_path], SIGNATURE)


def test_an_export_from_python_replaces_only_an_onnx_file(stored_run, recording):
    mine = Path("b.npz").read_bytes()
    with pytest.raises(InputError, match="not an ONNX file"):
        export_onnx("run", "b.npz")
    assert Path("b.npz").read_bytes() == mine


def test_earlier_results_are_replaced_even_in_an_input_folder(command, stored_run):
    short = """--episodes 1 --env-kwargs '{"max_episode_steps": 5}'"""
    for _ in range(2):
        command(f"evaluate run {short} --json run/returns.json --csv run/returns.csv")
        command("label run run/data --out run/data/labels.csv --force")
        command("convert run/data --out run/data/copy --force")
    Path("mine.json").write_text("mine")
    assert "--force" in command(f"evaluate run {short} --json mine.json", 1).err
    assert "same file" in command(f"evaluate run {short} --json new --csv ./new", 1).err
    assert kept([Path("mine.json")])
    command(f"evaluate run {short} --json mine.json --force")


@pytest.mark.parametrize(
    "line",
    [
        "convert b.npz",
        "convert b.npz --format minari",
        "collect --env CartPole-v1 --steps 9",
    ],
)
def test_a_replaced_dataset_keeps_the_users_files(line, command, recording):
    command(f"{line} --out out")
    notes = put_notes("out", "out/data", "out/unfinished")
    command(f"{line} --out out --force")
    assert kept(notes)
    assert len(Trajectories.load("out"))


def test_a_replaced_encoder_keeps_the_users_files(command):
    command("collect --env LatentActions/PointMass-v0 --environments 0 1 2 3 4 --steps 500 --out data")
    notes = put_notes(shutil.copytree(STORED.parent / "encoder_vectors_v1", "out"))
    notes += [Path("out/report.html"), Path("out/origin.json")]
    for file in notes:
        file.write_text("mine")
    line = "train-encoder --data data --latent-dim 2 --steps 2 --out out --force"
    assert "origin.json" in command(line, 1).err
    assert kept(notes)
    notes.pop().unlink()
    command(line)
    assert kept(notes)


@pytest.mark.parametrize("exchanged", [False, True])
def test_a_minari_export_that_was_killed_gives_the_users_files_back(exchanged, command, recording):
    command("convert b.npz --format minari --out out")
    shutil.copytree("out/data", "out/data.partial")
    notes = put_notes("out/data")
    Path("out/data").rename("out/old.partial")
    if exchanged:
        Path("out/data.partial").rename("out/data")
    command("convert b.npz --format minari --out out --force")
    assert kept(notes)
    assert [path.name for path in Path("out").iterdir()] == ["data"]


@pytest.mark.parametrize("shape", [(1, 9000, 4), (40, 2, 4)], ids=["one long episode", "many short ones"])
def test_a_limit_on_file_size_ends_a_minari_export_in_one_sentence(shape, tmp_path):
    resource = pytest.importorskip("resource")
    np.savez(tmp_path / "big.npz", obs=np.random.default_rng(0).normal(size=shape).cumsum(1))
    line = "-m latent_actions.scripts.main convert big.npz --layout ETD --format minari --out out"
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100 * 1024, 100 * 1024))
    ended = subprocess.run(
        [sys.executable, *line.split()], cwd=tmp_path, preexec_fn=limit, capture_output=True, text=True
    )
    assert ended.returncode == 1
    assert re.fullmatch("error: There is no room to write out .*\n", ended.stderr)
    assert [path.name for path in tmp_path.iterdir()] == ["big.npz"]
