import runpy

import pytest

from latent_actions import LAPO


@pytest.fixture
def example(checkout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(checkout / "examples" / f"{name}.py"))["main"]


def test_own_environment_nearly_matches_its_demonstrator(example):
    returns = example("own_environment")()
    assert (returns["learned"] - returns["random"]) / (returns["demonstrator"] - returns["random"]) > 0.9


def test_own_sb3_script_keeps_the_pole_up(example):
    assert example("own_sb3_script")(steps=400) > 400


@pytest.mark.filterwarnings("ignore:.*frames repeat")
def test_video_folder_leaves_a_model_that_acts_on_rendered_frames(example):
    returns = example("video_folder")(steps=100, episodes=1, restarts=1, n_codes=4, action_steps=2, policy_steps=2)
    capture = LAPO.load("runs/video_folder/model").preprocessing.capture
    assert returns.keys() == {"random", "learned"}
    assert (capture.source, capture.source_shape, capture.size) == ("frames", (256, 256, 3), (64, 64))
