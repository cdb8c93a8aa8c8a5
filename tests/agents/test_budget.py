import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from latent_actions import LAPO, Trajectories
from latent_actions.agents import load_agent, train
from latent_actions.agents.actors import actor_of
from latent_actions.agents.runs import budget
from latent_actions.envs import collect
from latent_actions.errors import InputError
from latent_actions.lapo.model import learned_by
from latent_actions.lapo.rounds import grown
from latent_actions.training.schedules import Round, Trapezoid

POINT_MASS = "LatentActions/PointMass-v0"
SMALL = {"env": POINT_MASS, "steps": 400, "episodes": 2, "finetune_steps": 0, "device": "cpu", "history": 1}
BRIEF = SMALL | {"labels": 32, "decoder": "code", "restarts": 1, "action_steps": 5, "policy_steps": 3}
pytestmark = [pytest.mark.usefixtures("no_report"), pytest.mark.filterwarnings("ignore::UserWarning")]


def weights(run):
    return json.loads(Path(run, "decoded/config.json").read_text())["weights"]


@pytest.fixture(scope="module")
def first_unit(tmp_path_factory):
    return train(**BRIEF, out=tmp_path_factory.mktemp("budget") / "run").path


@pytest.fixture
def run(first_unit, tmp_path):
    return shutil.copytree(first_unit, tmp_path / "run")


@pytest.mark.learning
def test_a_larger_budget_clones_better(tmp_path, training_seed, frames_of):
    test, agreements = collect(POINT_MASS, 1000, epsilon=0, seed=9), []
    for units in (1, 6):
        train(
            **SMALL | {"steps": 1000}, method="bc-all", policy_steps=3, budget=units, seed=training_seed, out=tmp_path
        )
        agreements.append((actor_of(tmp_path).predict(frames_of(test), deterministic=True)[0] == test.actions).mean())
    assert agreements[1] > agreements[0] + 0.1


def test_rounds_are_new_recordings_without_actions_and_only_the_missing_ones_are_made(run, monkeypatch):
    seen, clone = [], budget.clone_round
    monkeypatch.setattr(budget, "clone_round", lambda *given: seen.append(given[-1]) or clone(*given))
    phases, read = set(), Trajectories.load(run / "data").episodes[0].observations[0].tobytes()
    starts, reading = {read}, budget.Frames

    def watched(videos, *rest):
        assert not videos.labelled.any()
        starts.add(videos.episodes[0].observations[0].tobytes())
        return reading(videos, *rest)

    monkeypatch.setattr(budget, "Frames", watched)
    for units in (2, 4, 4):
        found = train(**BRIEF, budget=units, out=run, callback=lambda step: phases.add(step.phase))
    assert seen == [1, 2, 3] and len(starts) == 4 and phases == {f"budget/round {n}" for n in (2, 3, 4)}
    assert found.metrics["decoder"]["budget"] == 4 and found.metrics["decoder"]["labels"] == 32
    assert not (run / "unfinished").exists()


def test_the_stored_model_acts_as_the_new_agent_and_reads_as_before(run, frames_of):
    data = Trajectories.load(run / "data")
    before = LAPO.load(run).infer_actions(data)
    train(**BRIEF, budget=2, out=run)
    model, frames = LAPO.load(run), frames_of(data)
    np.testing.assert_array_equal(model.infer_actions(data), before)
    np.testing.assert_array_equal(*(one.predict(frames, deterministic=True)[0] for one in (model, load_agent(run))))


def test_a_stopped_budget_keeps_the_old_agent_and_resumes_to_the_same_weights(run, tmp_path):
    old, phases = weights(run), []

    def stop(step):
        if step.phase == "budget/round 3":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(**BRIEF, budget=3, out=run, callback=stop)
    train(**BRIEF, out=run)
    assert weights(run) == old
    with pytest.raises(InputError, match="has done 2 units of a budget of 3"):
        train(**BRIEF, budget=2, out=run)
    train(**BRIEF, budget=3, out=run, callback=lambda step: phases.append(step.phase))
    assert set(phases) == {"budget/round 3"}
    assert weights(run) == weights(train(**BRIEF, budget=3, out=tmp_path / "unbroken").path) != old


def test_fine_tuning_starts_again_and_nothing_is_lost_without_force(run, monkeypatch):
    monkeypatch.setattr("latent_actions.agents.sb3.defaults.ROLLOUT", 64)
    tuned = BRIEF | {"finetune_steps": 64, "out": run}
    train(**tuned)
    with pytest.raises(InputError, match=r"stages finetune .*budget: 1 then, 2 now"):
        train(**tuned, budget=2, until="decoder")
    assert "finetune" in train(**tuned, budget=2).stages and load_agent(run).policy.actor.decoder is None
    with pytest.raises(InputError, match="budget: 2 then, 1 now"):
        train(**tuned)
    assert "budget" not in train(**tuned, force=True).metrics["decoder"]


def test_given_recordings_are_gone_over_again_with_a_warning(run, tmp_path):
    with pytest.warns(UserWarning, match="the same 400 transitions again"):
        found = train(
            **BRIEF | {"steps": None, "decoder": "auto"},
            data=run / "data",
            method="idm",
            budget=3,
            out=tmp_path / "idm",
        )
    assert found.budget == 3


def test_the_command_says_how_long_it_will_take(command):
    line = "train --env Pendulum-v1 --epsilon 1 --steps 200 --method bc-all --policy-steps 2 --episodes 2"
    printed = command(f"{line} --finetune-steps 0 --budget 3 --out run").out
    assert "Budget 3: 2 x 4 more gradient steps on 2 x 200 transitions. That is roughly a minute" in printed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": 0}, "at least 1"),
        ({"method": "bc"}, "cannot use the recordings"),
        ({"method": "ppo"}, "cannot use the recordings"),
        ({"method": "idm", "labels": None}, "needs labels"),
        ({"decoder": "state"}, "would replace"),
    ],
)
def test_a_budget_that_cannot_be_spent_is_refused(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(**BRIEF | {"budget": 2} | settings, out=tmp_path / "run")


def test_a_deeper_network_starts_with_the_same_features_and_a_wider_one_afresh(forage_model):
    actor, trainer, frames = (
        learned_by(forage_model).actor,
        learned_by(forage_model).trainer,
        torch.rand(3, 1, *forage_model.preprocessing.frame_shape),
    )
    policy, kept = grown(trainer, actor, 2, forage_model.settings)
    assert kept and policy.network == "deep-player"
    torch.testing.assert_close(policy.eval().trunk(frames), actor.policy.trunk(frames))
    policy, kept = grown(trainer, actor, 32, forage_model.settings)
    assert not kept and (policy.trunk.cell_width, policy.trunk(frames).shape[1]) == (64, 512)


def test_the_rounds_share_one_schedule():
    rates = [Round(200, 8, 1.0, number=number, count=3).rate(step) for number in range(3) for step in range(5, 200)]
    assert rates == [Trapezoid(600, 8, 1.0).rate(step) for step in range(600) if step % 200 >= 5]
