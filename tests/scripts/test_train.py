import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

from latent_actions import LAPO, Trajectories
from latent_actions.agents import evaluate, load_agent, wrap_env
from latent_actions.agents.reports.subject import Subject
from latent_actions.agents.runs import measuring
from latent_actions.agents.runs.encoded import read_for
from latent_actions.agents.runs.stages import Stages
from latent_actions.envs import collect

POINT_MASS = "LatentActions/PointMass-v0"
STAGES = ["data", "actions", "decoder", "finetune"]
pytestmark = pytest.mark.usefixtures("no_report")


def read(run, name):
    return json.loads((run / f"{name}.json").read_text())


def weights(run):
    """The names of weight files hold their checksums."""
    return {file.parent.name: file.name for file in run.glob("*/*.safetensors")}


def stage_logs(run):
    """A stage that runs again writes a new log file."""
    return {folder.name: set(folder.iterdir()) for folder in (run / "tensorboard").iterdir() if folder.is_dir()}


def test_a_run_holds_its_settings_agent_and_returns(finished_run):
    config, metrics = read(finished_run, "config"), read(finished_run, "metrics")
    assert list(config["stages"]) == STAGES
    assert (config["settings"]["steps"], config["settings"]["seed"]) == (160, 0)
    assert config["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert list(metrics["returns"]) == ["random", "demonstrator", "decoded", "fine-tuned"]
    exported = PPO.load(finished_run / "agent.zip", device="cpu")
    assert evaluate(exported, POINT_MASS, 2).mean == metrics["returns"]["fine-tuned"]["mean"]
    assert metrics["decoder"].pop("fit")["own_steps"] and metrics["decoder"] == {"labels": 0, "environment_steps": 32}
    assert (
        metrics["finetune"]["environment_steps"]
        == 32 + exported.num_timesteps + load_agent(finished_run).validation_steps
    )


@pytest.mark.parametrize(
    ("folder", "endings"),
    [
        ("actions", ["/loss", "/entropy", "/code usage by rank"]),
        ("decoder", ["cloning/loss", "cloning/accuracy"]),
        ("finetune", ["rollout/ep_rew_mean", "train/value_loss"]),
        (".", ["returns/decoded", "returns/fine-tuned"]),
    ],
)
def test_every_stage_logs_to_tensorboard(folder, endings, finished_run, logged_tags):
    tags = logged_tags(finished_run / "tensorboard" / folder)
    assert all(any(tag.endswith(ending) for tag in tags) for ending in endings), tags


def test_a_seed_repeats_a_run_exactly_even_in_pieces(command, training, finished_run, tmp_path):
    for count, stage in enumerate(STAGES, 1):
        outcome = command(f"{training} --until {stage} --out again")
        assert list(read(tmp_path / "again", "config")["stages"]) == STAGES[:count]
    assert weights(tmp_path / "again") == weights(finished_run)
    assert read(tmp_path / "again", "metrics") == read(finished_run, "metrics")
    assert "fine-tuning" in outcome.err
    assert all(row in outcome.out for row in ("random", "demonstrator", "decoded", "fine-tuned", "normalised"))
    command(f"{training} --seed 1 --until actions --out other")
    assert weights(tmp_path / "other")["lapo"] != weights(finished_run)["lapo"]


def test_the_same_command_trains_nothing_and_unpickles_nothing(command, training, run, monkeypatch):
    before = weights(run), stage_logs(run), read(run, "metrics")
    for module, name in ((torch, "load"), (pickle, "loads"), (PPO, "load")):
        monkeypatch.setattr(module, name, None)
    command(f"{training} --out run")
    command("evaluate run --episodes 1")
    assert (weights(run), stage_logs(run), read(run, "metrics")) == before


def test_a_finished_run_is_exported_and_evaluated_again_only_if_need_be(command, training, run, monkeypatch):
    played = []
    monkeypatch.setattr(measuring, "evaluate", lambda *given, **named: played.append(1) or evaluate(*given, **named))
    exported, returns = (run / "agent.zip").stat().st_mtime_ns, read(run, "metrics")["returns"]
    assert "fine-tuned" in command(f"{training} --out run").out
    assert (run / "agent.zip").stat().st_mtime_ns == exported
    (run / "agent.zip").unlink()
    command(f"{training} --out run")
    assert (run / "agent.zip").exists()
    assert (played, read(run, "metrics")["returns"]) == ([], returns)

    command(f"{training} --episodes 3 --out run")
    assert {result["episodes"] for result in read(run, "metrics")["returns"].values()} == {3}
    config = read(run, "config")
    (run / "config.json").write_text(json.dumps(config | {"versions": config["versions"] | {"gymnasium": "1.0"}}))
    command(f"{training} --episodes 3 --out run")
    assert len(played) == 2 * len(returns)


def test_an_interrupted_run_resumes_after_its_last_finished_stage(command, training, finished_run, tmp_path):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stages, "_decoder", interrupt)
        command(f"{training} --finetune-steps 0 --out run", status=130)
    before = stage_logs(tmp_path / "run")
    command(f"{training} --finetune-steps 0 --out run")
    assert stage_logs(tmp_path / "run")["actions"] == before["actions"]
    assert weights(tmp_path / "run")["decoded"] == weights(finished_run)["decoded"]


def test_more_fine_tuning_steps_extend_a_run(command, training, run):
    before, taken = weights(run), load_agent(run).num_timesteps
    command(f"{training} --finetune-steps {taken + 1} --out run")
    assert load_agent(run).num_timesteps == 2 * taken
    assert [name for name in before if weights(run)[name] != before[name]] == ["finetuned"]


@pytest.mark.parametrize(
    ("change", "first_stale"),
    [
        ("--seed 1", "data"),
        ("--epsilon 0.5", "data"),
        ("--n-codes 5", "actions"),
        ("--method bc-all", "actions"),
        ("--policy-steps 6", "decoder"),
        ("--labels 64", "decoder"),
        ("--finetune-steps 0", "finetune"),
    ],
)
def test_other_settings_list_the_stale_stages_and_need_force(change, first_stale, command, training, run, contents):
    before, logs, kept = contents(run), stage_logs(run), STAGES.index(first_stale)
    refusal = command(f"{training} {change} --out run", status=1).err
    assert f"stages {', '.join(STAGES[kept:])} do" in refusal
    assert "--force" in refusal
    assert contents(run) == before

    command(f"{training} {change} --finetune-steps 0 --force --out run")
    assert [stage for stage in STAGES[1:] if stage_logs(run).get(stage) == logs[stage]] == STAGES[1:kept]
    assert "fine-tuned" not in read(run, "metrics")["returns"]
    assert PPO.load(run / "agent.zip", device="cpu").num_timesteps == 0


def test_naming_what_a_run_chose_changes_nothing_then_or_afterwards(command, training, run):
    before = weights(run), read(run, "config")["settings"]
    command(f"{training} --dynamics mixture --network mlp --policy-history 1 --reward environment --out run")
    assert (weights(run), read(run, "config")["settings"]) == before


@pytest.mark.parametrize("start", [-2, -1])
def test_later_commands_read_actions_in_the_numbers_of_the_runs_space(start, command, brief, cart_pole):
    name, space = f"Steered{-start}-v0", gym.spaces.Discrete(2, start=start)
    gym.register(name, lambda: gym.wrappers.TransformAction(gym.make("CartPole-v1"), lambda a: int(a - start), space))
    episode = max(cart_pole.episodes, key=len)
    np.savez("x.npz", obs=episode.observations, actions=episode.actions + start)
    command(f"train --data x.npz --env {name} {brief} --out run")
    command("label run x.npz --out labels.csv")
    for data in (None, Path("x.npz")):
        assert np.array_equal(read_for(Path("run"), LAPO.load("run"), data).actions, episode.actions)
        assert np.array_equal(Subject.open(Path("run"), data=data).recordings.actions, episode.actions)


def test_a_forced_run_keeps_no_model_of_a_discarded_stage(command, training, run):
    command(f"{training} --policy-steps 6 --until actions --force --out run")
    assert not (run / "agent.zip").exists()
    assert LAPO.load(run).action_space is None


def test_changed_data_is_stale_but_added_labels_are_not(command, brief, point_mass, tmp_path):
    data, train = Trajectories(point_mass.episodes[:20]), f"train --data data {brief} --out run"
    data.without_actions().save("data")
    assert "--labels" in command(train).out
    data.save("data")
    command(f"{train} --labels 64")
    assert LAPO.load("run").action_space.n == 5
    assert load_agent("run").predict(data.episodes[0].observations)[0].shape == (17,)
    Trajectories(point_mass.episodes[1:21]).save("data")
    assert "stages data" in command(f"{train} --labels 64", status=1).err


def test_a_run_whose_labels_gave_its_action_space_takes_an_environment_later(command, point_mass):
    Trajectories(point_mass.episodes[:20]).save("data")
    train = "train --data data --method bc --labels 64 --policy-steps 1 --finetune-steps 0 --episodes 1 --out run"
    command(train)
    assert "decoded" in command(f"{train} --env {POINT_MASS}").out
    assert "only 2 actions" in command(f"{train} --env CartPole-v1", status=1).err


def test_labels_can_come_from_another_dataset_and_missing_actions_warn(command, training, point_mass, run):
    episode = point_mass.episodes[0]
    np.savez("few.npz", observations=episode.observations[:3], actions=episode.actions[:2])
    outcome = command(f"{training} --labelled few.npz --finetune-steps 0 --force --out run")
    assert "warning: The labels never show action" in outcome.err
    assert read(run, "metrics")["decoder"] == {"labels": 2, "environment_steps": 0}


@pytest.mark.learning
@pytest.mark.parametrize(
    ("method", "labels", "least"), [("bc --labels 200", 200, 4), ("idm --labels 200", 200, 4), ("bc-all", 1600, 7)]
)
def test_the_supervised_baselines_learn(method, labels, least, command, brief, training_seed, tmp_path):
    collect(POINT_MASS, 1600).save("data")
    options = f"--policy-steps 150 --episodes 10 --method {method} --seed {training_seed}"
    command(f"train --env {POINT_MASS} --data data {brief} {options} --out run")
    metrics = read(tmp_path / "run", "metrics")
    assert (metrics["decoder"]["labels"], metrics["decoder"]["environment_steps"]) == (labels, 0)
    assert metrics["returns"]["decoded"]["mean"] > least
    assert not (tmp_path / "run" / "lapo").exists()


@pytest.mark.learning
def test_ppo_from_scratch_uses_no_recordings(command, brief, training_seed, tmp_path):
    command(f"train --env CartPole-v1 {brief} --method ppo --finetune-steps 1 --seed {training_seed} --out run")
    run = tmp_path / "run"
    assert list(read(run, "config")["stages"]) == ["decoder", "finetune"]
    assert read(run, "metrics")["decoder"]["labels"] == 0
    assert evaluate(load_agent(run), "CartPole-v1", 5).mean > 40


@pytest.mark.parametrize("name", [POINT_MASS, "LatentActions/Forage-v0"])
def test_wrap_env_gives_an_exported_agent_its_history(name, command, brief):
    short = """--env-kwargs '{"max_episode_steps": 8}' --action-steps 1 --policy-steps 1 --batch-size 2 --episodes 1"""
    command(f"train --env {name} --steps 48 --history 2 --explore-steps 8 {brief} {short} --out run")
    env = wrap_env("run", gym.make(name))
    observation = env.reset(seed=0)[0]
    agents = PPO.load("run/agent.zip", device="cpu"), load_agent("run")
    assert len({int(agent.predict(observation, deterministic=True)[0]) for agent in agents}) == 1
