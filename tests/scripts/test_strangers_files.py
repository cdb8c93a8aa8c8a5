"""Nothing that a stored file names is imported or called until the user allows it, and each refusal says how."""

import base64
import json
import os
import shutil
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import pytest
import torch
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from latent_actions import EBVAE, LAPO, InputError, trust
from latent_actions.agents import evaluate, load_agent, load_demonstrator, report
from latent_actions.agents.checkpoints.known import restored
from latent_actions.agents.checkpoints.pickles import unpickled
from latent_actions.envs.factory import require_allowed
from latent_actions.runtime.trust import VARIABLE
from latent_actions.scripts.main import main

FIXTURES = Path(__file__).parents[1] / "fixtures"
THEIRS = """
from os import mkdir

import gymnasium as gym
import torch
from stable_baselines3.common.vec_env import VecNormalize

open("marker", "w").close()

class Swish(torch.nn.SiLU): ...

class Same(gym.Wrapper): ...

class Blind(VecNormalize):
    def normalize_obs(self, observation):
        return 0 * observation

def make(**settings):
    return gym.make("CartPole-v1", **settings)
"""
MAKES_MARKER = b"cos\nmkdir\n(Vmarker\ntR."
"""The pickle of `os.mkdir("marker")`."""
NAMES = ("env", "policy", "method", "decoder", "dynamics", "network", "extra_loss", "action_model", "algorithm", "kind")


@pytest.fixture(autouse=True)
def theirs(command, monkeypatch):
    """A module in the working folder that leaves a marker when it is imported."""
    Path("theirs.py").write_text(THEIRS)
    monkeypatch.setenv(VARIABLE, "")
    monkeypatch.setattr("latent_actions.agents.reports.rollout.MOST_FRAMES", 2)
    yield
    sys.modules.pop("theirs", None)


@pytest.fixture
def run():
    return shutil.copytree(FIXTURES / "format-1" / "run", Path("run"))


def marked():
    return Path("marker").exists()


def change(path, **settings):
    content = json.loads(Path(path).read_text())
    content["settings"] |= settings
    Path(path).write_text(json.dumps(content))


def with_field(path, name, value):
    with zipfile.ZipFile(path) as archive:
        files = {file: archive.read(file) for file in archive.namelist()}
    value = {":serialized:": base64.b64encode(value).decode()} if isinstance(value, bytes) else value
    files["data"] = json.dumps(json.loads(files["data"]) | {name: value})
    with zipfile.ZipFile(path, "w") as archive:
        for file, content in files.items():
            archive.writestr(file, content)


def zoo(env="CartPole-v1", policy_kwargs=None, **config):
    Path("zoo/expert").mkdir(parents=True)
    PPO("MlpPolicy", "CartPole-v1", policy_kwargs=policy_kwargs, device="cpu", seed=0).save("zoo/expert.zip")
    Path("zoo/expert/args.yml").write_text(yaml.dump({"env": env, "gym_packages": ["theirs"]}))
    Path("zoo/expert/config.yml").write_text(yaml.dump(config))


@pytest.mark.parametrize(
    ("env", "settings", "module"),
    [
        ("os:mkdir", {"path": "marker"}, "os"),
        ("theirs:make", {}, "theirs"),
        ("theirs:CartPole-v1", {}, "theirs"),
        ("Hopper", {"xml_file": "marker"}, "gymnasium"),
    ],
)
def test_a_stored_environment_is_not_made(env, settings, module, command, run):
    change("run/config.json", env=env, env_kwargs=settings)
    zoo(env, env_kwargs=settings)
    for source in ("run", "zoo"):
        complaint = command(f"evaluate {source}", 1).err
        assert f"--import {module} " in complaint and f"--env {env}" in complaint
    assert f"--import {module} " in command("report run").err
    assert not marked()


def test_nor_for_a_sweeps_page_or_to_export_an_agent_of_videos(command, run):
    Path("sweep").mkdir()
    Path("sweep/sweep.json").write_text("{}")
    Path("sweep/table.csv").write_text("a,runs,finished,decoded,decoded_low,decoded_high,normalised,score\nb,1,1,9,,,,")
    Path("sweep/runs.csv").write_text("a,run,status,decoded,finetuned,cause,verdict\nb,../run,finished,9,,,")
    change("run/config.json", env="theirs:make")
    assert "--import theirs" in command("report sweep").err
    config = json.loads(Path("run/decoded/config.json").read_text())
    config["actor"]["preprocessing"].setdefault("capture", {})["source"] = "frames"
    Path("run/decoded/config.json").write_text(json.dumps(config))
    assert "--import theirs" in command("export run --out a.onnx", 1).err
    assert not marked()


def test_a_stored_demonstrator_is_not_made(command, run):
    change("run/config.json", policy="theirs:make")
    assert "--import theirs" in command("report run").err
    assert not marked()


def test_trust_is_for_a_modules_own_code_and_ends_with_its_command(command, run):
    change("run/config.json", env="theirs:make")
    command("evaluate run --episodes 1 --import theirs")
    assert "--import theirs" in command("evaluate run", 1).err
    trust("theirs")
    assert "an unseen episode" in report("run").read_text()
    with pytest.raises(InputError, match=f"--import {os.mkdir.__module__}"):
        require_allowed("theirs:mkdir", {"path": "x"}, "run")
    require_allowed("FrozenLake-v1", {"map_name": "8x8"}, "run")
    require_allowed("Hopper-v5", {"healthy_z_range": [0.5, 2], "render_mode": "rgb_array"}, "run")


def pointing(content, names):
    return {
        key: pointing(value, names) if isinstance(value, dict) else "theirs:make" if key in names else value
        for key, value in content.items()
    }


def from_a_stranger(*names):
    """Beside the run, an encoder. In each of their manifests, these settings name the marker's module."""
    shutil.copytree(FIXTURES / "encoder_vectors_v1", "encoder")
    for file in Path().rglob("config.json"):
        content = json.loads(file.read_text())
        content.get("settings", {}).setdefault("extra_loss", None)
        file.write_text(json.dumps(pointing(content, names)))


@pytest.mark.parametrize("name", NAMES)
def test_no_loading_function_imports_a_stored_name(name, run):
    from_a_stranger(name)
    for load, path in ((LAPO.load, run), (load_agent, run), (load_demonstrator, run), (EBVAE.load, "encoder")):
        with suppress(InputError):
            load(path)
        assert not marked(), load


@pytest.mark.parametrize("names", [NAMES, ("env", "policy", "extra_loss")], ids=["all", "those that loading skips"])
def test_no_command_imports_a_stored_name(names, run, capsys):
    from_a_stranger(*names)
    lines = ["evaluate run", "report run", "report encoder", "export run --out a.onnx", "diagnose run"]
    lines += ["label run run/data --out a.csv", "play run --codes 0", "convert run/data --out copy"]
    lines += ["collect --env CartPole-v1 --steps 9 --policy run --out data", "train --env CartPole-v1 --out run"]
    for line in lines:
        main(line.split())
        assert not marked(), line
    assert "--import theirs" in capsys.readouterr().err


def test_a_run_is_not_taken_for_a_zoo_folder(command, run):
    (run / "agent").mkdir()
    for name in ("args.yml", "config.yml"):
        (run / "agent" / name).write_text("env: Acrobot-v1")
    (run / "agent.zip").write_text("never opened")
    assert command("evaluate run --episodes 1").out.startswith("CartPole-v1")


@pytest.mark.parametrize("field", ["policy_class", "policy_kwargs"])
def test_an_archive_runs_no_code_to_play(field, command):
    zoo()
    with_field("zoo/expert.zip", field, MAKES_MARKER)
    recording = "--env CartPole-v1 --steps 9 --policy zoo/expert.zip --out out"
    for line in ("evaluate zoo", "export zoo/expert.zip --out a.onnx", f"collect {recording}", f"train {recording}"):
        complaint = command(line, 1).err
        assert "os.mkdir" in complaint and "--import os " in complaint
    assert not marked()


@pytest.mark.parametrize(
    ("field", "value", "trains"),
    [("clip_range", MAKES_MARKER, False), ("lr_schedule", MAKES_MARKER, True), ("env", "theirs:CartPole-v1", True)],
)
def test_nor_to_be_loaded_whole(field, value, trains):
    zoo()
    with_field(path := "zoo/expert.zip", field, value)
    assert evaluate(load_agent(path), "CartPole-v1", 1).mean > 0
    if trains:
        assert load_agent(path, "CartPole-v1").get_env().num_envs == 1
    else:
        with pytest.raises(InputError, match=r"clip_range.*os\.mkdir.*trust\(\"os\"\)"):
            load_agent(path, "CartPole-v1")
    assert not marked()


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("builtins", "eval"),
        ("stable_baselines3", "PPO"),
        ("stable_baselines3.common.monitor", "Monitor"),
        ("stable_baselines3.common.utils", "os.mkdir"),
        ("numpy.random._pickle", "__builtins__"),
        ("numpy.f2py.__main__", "dtype"),
    ],
)
def test_a_known_package_does_not_make_a_name_known(module, name):
    content = f"c{module}\n{name}\n.".encode()
    with pytest.raises(InputError, match=f"--import {module} "):
        restored(content, "It")
    assert unpickled(content).__mro__[1].__name__ == "Record"


def test_code_from_a_training_script_needs_its_own_consent(command):
    class Local(torch.nn.ReLU): ...

    zoo(policy_kwargs={"activation_fn": Local})
    assert "--import cloudpickle" in command("evaluate zoo", 1).err
    command("evaluate zoo --episodes 1 --import cloudpickle")


@pytest.mark.parametrize("part", ["network", "wrapper", "statistics"])
def test_a_checkpoints_own_classes_play_once_they_are_allowed(part, command, monkeypatch):
    monkeypatch.syspath_prepend(".")
    import theirs

    zoo(
        policy_kwargs={"activation_fn": theirs.Swish} if part == "network" else None,
        env_wrapper="theirs.Same" if part == "wrapper" else None,
        normalize=part == "statistics",
    )
    theirs.Blind(DummyVecEnv([theirs.make])).save("zoo/expert/vecnormalize.pkl")
    del sys.modules["theirs"]
    Path("marker").unlink()
    assert "--import theirs" in command("evaluate zoo", 1).err
    assert not marked()
    command("evaluate zoo --episodes 1 --import theirs")
    assert marked()


def test_statistics_and_known_wrappers_write_nothing(command):
    zoo(normalize=True, env_wrapper={"gymnasium.wrappers.RecordVideo": {"video_folder": "marker"}})
    Path("zoo/expert/vecnormalize.pkl").write_bytes(MAKES_MARKER)
    assert "os.mkdir" in command("evaluate zoo", 1).err
    VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")])).save("zoo/expert/vecnormalize.pkl")
    assert "--import gymnasium.wrappers" in command("evaluate zoo", 1).err
    assert not marked()
