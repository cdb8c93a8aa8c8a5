"""The examples run to their end. How well these methods learn is tested in `lapo/` and `agents/`."""

import runpy
from pathlib import Path

import pytest

from latent_actions import LAPO
from tests.toy import toy_sizes  # noqa: F401


@pytest.fixture
def example(checkout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(checkout / "examples" / f"{name}.py"))["main"]


def test_own_environment_compares_three_players(example):
    returns = example("own_environment")()
    assert returns.keys() == {"random", "demonstrator", "learned"}
    assert returns["demonstrator"] > returns["random"]


def test_own_sb3_script_leaves_an_agent_that_plays(example):
    assert example("own_sb3_script")(steps=40) > 0
    assert Path("runs/own_sb3_script/agent.zip").exists()


@pytest.mark.filterwarnings("ignore:.*frames repeat")
def test_video_folder_leaves_a_model_that_acts_on_rendered_frames(example):
    returns = example("video_folder")(steps=48, episodes=1, restarts=1, action_steps=1, policy_steps=1, batch_size=2)
    capture = LAPO.load("runs/video_folder/model").preprocessing.capture
    assert returns.keys() == {"random", "learned"}
    assert (capture.source, capture.source_shape, capture.size) == ("frames", (256, 256, 3), (64, 64))
