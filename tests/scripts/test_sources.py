"""`train` with several sources of recordings, from an earlier run, and its model card."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from safetensors.numpy import load_file

from latent_actions import LAPO, Trajectories
from latent_actions.agents import train
from latent_actions.agents.runs import stages
from latent_actions.agents.runs.folder import RunFolder
from latent_actions.agents.sweeps.grid import read_grid
from latent_actions.data.capture import Capture
from latent_actions.data.joining import joined
from latent_actions.envs import collect
from latent_actions.errors import InputError
from latent_actions.lapo import decoding, learned
from latent_actions.lapo.policies.good_episodes import Counted

POINT_MASS = "LatentActions/PointMass-v0"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def sources(command):
    found = {name: collect(POINT_MASS, 150, seed=seed) for seed, name in enumerate(("first", "second", "play"))}
    for name, data in found.items():
        data.save(name)
    return found


@pytest.fixture
def cloned(monkeypatch):
    """The recordings that each agent was cloned from."""
    found, clone = [], decoding.clone_by_trials
    monkeypatch.setattr(decoding, "clone_by_trials", lambda *given: found.append(given[2]) or clone(*given))
    return found


def weights(run, part):
    (file,) = Path(run, "lapo").glob("weights-*")
    return {name: values.tobytes() for name, values in load_file(file).items() if name.startswith(part)}


def test_all_sources_teach_the_dynamics_and_only_demonstrations_are_cloned(command, brief, sources, cloned):
    line = f"train --env {POINT_MASS} {brief} --labels 32 --out run"
    printed = command(f"{line} --data first second --dynamics-data play").out
    assert all(f"{name}: 150 transitions" in printed for name in sources)
    assert RunFolder.open(Path("run")).metrics["data"]["transitions"] == 450 and len(cloned[0]) == 300
    assert "--dynamics-data" in Path("run/report.html").read_text()
    command("diagnose run")
    command(f"{line} --data first second --dynamics-data play")
    assert len(cloned) == 1
    assert "the demonstrations changed" in command(f"{line} --data first --dynamics-data second play", 1).err


def test_the_episodes_that_were_left_out_are_not_fine_tuned_on_either(command, brief, sources, cloned, monkeypatch):
    watched, recorded = [], stages.Recorded
    monkeypatch.setattr(stages, "Recorded", lambda data, clone: watched.append(data) or recorded(data, clone))
    monkeypatch.setattr(learned, "good_episodes", lambda *given: Counted(len(given[3].values), (0,), "return", (2, 1)))
    printed = command(f"train --env {POINT_MASS} --data first {brief} --finetune-steps 1 --out run").out
    episodes = sources["first"].episodes
    assert f"{len(episodes) - 1} of {len(episodes)} count" in printed
    assert {len(data) for data in (*cloned, *watched)} == {150 - len(episodes[0])}


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda data: collect("CartPole-v1", 40), ["other has observations of shape (4,)", "first has"]),
        (
            lambda data: Trajectories(data.episodes, capture=Capture(frame_skip=2, action_repeat=2)),
            ["other has a transition for every 2 steps", "first has a transition for every 1"],
        ),
        (
            lambda data: Trajectories(data.episodes, action_space=spaces.Discrete(20)),
            ["other has the actions Discrete(20)", "first has the actions Discrete("],
        ),
    ],
)
def test_sources_that_differ_are_both_named(other, words, command, brief, sources):
    other(sources["second"]).save("other")
    said = command(f"train --data first other {brief} --out run", 1).err
    assert all(word in said for word in words) and not Path("run").exists()


def test_videos_of_two_rates_are_refused_and_files_of_one_name_are_told_apart():
    def filmed(rate):
        data = Trajectories(replace(episode, source="0.mp4") for episode in collect(POINT_MASS, 5).episodes)
        data.frame_rate = rate
        return data

    with pytest.raises(InputError, match="b has 60 frames a second and a has 30"):
        joined({Path("a"): filmed(30), Path("b"): filmed(60)})
    assert [e.source for e in joined({Path("a"): filmed(30), Path("b"): filmed(30)}).episodes] == ["a/0.mp4", "b/0.mp4"]


def test_symbols_that_only_a_later_source_has_count():
    grids = (np.arange(36).reshape(4, 3, 3) % count for count in (3, 5))
    both = joined({Path(str(n)): Trajectories.from_episodes([grid]) for n, grid in enumerate(grids)})
    assert both.capture.parts[0].counts == (5,)


@pytest.mark.parametrize("flags", [[0, 0, 1, 0, 0, 0], [1, 0]], ids=["rows", "episodes"])
def test_success_flags_are_read_and_stored(flags, tmp_path):
    arrays = {"observations": np.arange(6.0), "episode": [0, 0, 0, 1, 1, 1], "is_success": flags}
    np.savez(tmp_path / "log.npz", **arrays)
    Trajectories.load(tmp_path / "log.npz").save(tmp_path / "data")
    assert [episode.success for episode in Trajectories.load(tmp_path / "data").episodes] == [True, False]
    assert Trajectories.load(tmp_path / "log.npz", no_actions=True).episodes[0].success is None
    (tmp_path / "log.csv").write_text("episode,x,success\n0,1,false\n0,2,true\n1,4,false\n1,5,false\n")
    assert [episode.success for episode in Trajectories.load(tmp_path / "log.csv").episodes] == [True, False]


def test_from_keeps_the_latent_actions_and_the_decoder_and_never_changes_its_run(command, run, sources, contents):
    before = contents(run)
    line = "train --from run --data second --no-actions --policy-steps 5 --episodes 2 --finetune-steps 1 --out next"
    assert "Reuse" in command(line).out
    made = RunFolder.open(Path("next"))
    assert contents(run) == before and made.metrics["decoder"]["labels"] == 0
    assert all(weights("next", part) == weights("run", part) != {} for part in ("actions", "head"))
    assert weights("next", "actor") != weights("run", "actor")
    assert made.settings["env"] == POINT_MASS and made.metrics["finetune"]["reward"] == "imitation"
    assert "--from run" in Path("next/report.html").read_text().replace("--from ../run", "--from run")
    train(
        from_run="run",
        data="second",
        no_actions=True,
        policy_steps=5,
        episodes=2,
        finetune_steps=1,
        out="next",
        callback=pytest.fail,
    )
    assert "--force" in command(line.replace("--from run", f"--env {POINT_MASS}"), 1).err

    command(f"{line}-further --keep-training --dynamics-data first --explore-steps 32 --until decoder")
    assert weights("next-further", "actions") != weights("run", "actions") and contents(run) == before
    assert LAPO.load("next-further").settings.n_codes == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--data poles --out next", ["poles has observations of shape (4,)", "the model in run has"]),
        ("--env CartPole-v1 --out next", ["CartPole-v1 has", "the model in run has"]),
        ("--data second --n-codes 9 --out next", ["n_codes is 9", "run was trained with 4"]),
        ("--data second --out run --force", ["never changed"]),
        ("--data second --out run/next", ["never changed"]),
        ("--data second second --out next", ["give each of them once"]),
        ("--data second --method bc --out next", ["no latent actions"]),
    ],
)
def test_a_model_of_another_world_is_refused(options, words, command, run, sources, contents):
    collect("CartPole-v1", 40).save("poles")
    before = contents(run)
    said = command(f"train --from run {options}", 1).err
    assert all(word in said for word in words), said
    assert contents(run) == before and not Path("next").exists()


def test_a_grid_takes_several_sources(tmp_path):
    (tmp_path / "grid.toml").write_text('from = "old"\n[axes]\ndata = ["a", ["a", "b"]]\n')
    one, two = read_grid(tmp_path / "grid.toml").cells
    assert (one.labels["data"], two.labels["data"]) == ("a", "a + b")
    assert {path.name for path in two.inputs.values()} == {"a", "b", "old"}


def test_the_model_card_has_the_scores_and_keeps_what_the_user_wrote(command, brief, sources, tmp_path):
    Path("first").rename("[a](b)|<c>")
    line = f"train --env {POINT_MASS} --data '[a](b)|<c>' {brief} --out run"
    command(line)
    card = Path("run/README.md")
    text, mean = card.read_text(), json.loads(Path("run/metrics.json").read_text())["returns"]["decoded"]["mean"]
    assert text.startswith("---\nlibrary_name") and POINT_MASS in text and f"{abs(mean):.2f}" in text
    assert r"\[a\](b)\|\<c\>" in text and str(tmp_path) not in text
    card.write_text(text + "Recorded in May.\n")
    command(f"{line} --episodes 3")
    assert card.read_text().endswith("Recorded in May.\n") and "| 3 |" in card.read_text()
    card.write_text("All mine.")
    command(f"{line} --episodes 4")
    assert card.read_text() == "All mine."


@pytest.mark.parametrize("dynamics", ["sprite", "patches", "vq"])
def test_a_model_of_images_goes_on_learning_and_clones_again(dynamics, forage, tmp_path):
    first, more = (Trajectories([episode.cut(0, 40)]) for episode in forage.episodes[:2])
    model = LAPO(dynamics=dynamics, device="cpu", restarts=1, action_steps=1, policy_steps=1).learn_actions(first)
    model.save(tmp_path / "a" / "lapo")
    model.learn_actions(more, keep_training=True).learn_decoder(more.keep_labels(30), head="features")
    model.clone(first.without_actions()).save(tmp_path / "b" / "lapo")
    assert weights(tmp_path / "a", "actions") != weights(tmp_path / "b", "actions")
    assert len(LAPO.load(tmp_path / "b").infer_actions(first)) == len(first)


def test_no_command_replaces_any_source_of_a_run(command, brief, sources):
    np.savez("log.npz", observations=sources["play"].episodes[0].observations)
    command(f"train --data first second --dynamics-data log.npz {brief} --no-actions --out run")
    assert "input" in command("label run first --out log.npz --force", 1).err
