"""Real processes are killed, stopped and starved of space, and the same command then finishes their work."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from latent_actions import LAPO, Trajectories
from latent_actions.agents import load_agent
from latent_actions.agents.sb3.checkpoints import steps_taken
from latent_actions.data.trajectories import digest
from latent_actions.envs import episode_log
from latent_actions.envs.world import WorldEnv
from tests.scripts import victim
from tests.toy import ROLLOUT

FORAGE = """--env LatentActions/Forage-v0 --env-kwargs '{"max_episode_steps": 8}' --steps 48 --batch-size 2"""
COLLECT = "collect --env LatentActions/PointMass-v0 --steps 400 --environments 0 1 --out data"


def result(run):
    """All that a run holds but its logs. The names of weight files hold their checksums."""
    files = {str(file.relative_to(run)) for file in Path(run).rglob("*")}
    names = sorted(name[:10] if "shard-" in name else name for name in files if not name.startswith("tensorboard/"))
    stages = json.loads(Path(run, "config.json").read_text())["stages"]
    return names, stages, json.loads(Path(run, "metrics.json").read_text())


def printed():
    return Path("printed").read_text()


@pytest.fixture
def updates():
    """Grows by one with every optimiser step in this process."""
    taken = []
    with register_optimizer_step_post_hook(lambda *_: taken.append(1)):
        yield taken


@pytest.fixture(autouse=True)
def nothing_is_unpickled(command, monkeypatch):
    for module, name in ((torch, "load"), (pickle, "load"), (pickle, "loads")):
        monkeypatch.setattr(module, name, None)


def test_a_kill_before_every_write_changes_nothing(training, finished_run):
    """Stage 2's checkpoint stands for those of stage 1, and one shard for the others."""
    kills = 0
    while status := victim.run(f"{training} --out run", victim.at_each_new_write, "unfinished/actions-.*/"):
        assert status == -SIGKILL, printed()
        kills += 1
    assert kills > 25
    assert result("run") == result(finished_run)


def test_a_kill_while_stages_are_discarded_leaves_none_of_them(command, training, run):
    line = f"{training} --policy-steps 6 --until actions --force"
    shutil.copytree(run, "unbroken")
    command(f"{line} --out unbroken")
    trap = victim.at_each_new_write, "lock|tensorboard", ("os.rename", "os.remove", "shutil.rmtree")
    while status := victim.run(f"{line} --out run", *trap):
        assert status == -SIGKILL, printed()
    assert result("run") == result("unbroken")
    assert LAPO.load("run").action_space is None


@pytest.mark.parametrize(
    ("options", "moment", "numbers"),
    [
        ("--restarts 2 --action-steps 20", 24, [SIGINT]),
        ("--dynamics vq --action-steps 8 --until policy", 4, [SIGTERM, SIGTERM]),
        ("--decoder state --labels 64 --dynamics vq", -4, [SIGTERM]),
        ("--method idm --labels 64", 7, [SIGKILL]),
        (f"{FORAGE} --action-steps 1 --policy-steps 2 --until policy", 7, [SIGKILL]),
    ],
)
def test_training_goes_on_from_the_step_that_it_reached(options, moment, numbers, command, training, updates):
    line, killed = f"{training} --finetune-steps 0 {options}", numbers == [SIGKILL]
    command(f"{line} --out unbroken")
    total = len(updates)
    moment %= total  # A negative one counts from the end.
    status = victim.run(f"{line} --out run", victim.at_update, moment, numbers, 0 if killed else 1e9)
    assert status == (-SIGKILL if killed else 128 + numbers[0])
    assert killed or printed().endswith("run the same command again to go on.\n")
    assert "Traceback" not in printed()
    updates.clear()
    command(f"{line} --out run")
    assert len(updates) == total - moment + killed
    assert result("run") == result("unbroken")


def test_an_encoder_resumes_exactly_and_only_from_its_own_data(command, contents, updates):
    line = "train-encoder --data data --latent-dim 1 --steps 20 --width 16 --device cpu --allow-unidentified"
    command(COLLECT)
    command(f"{line} --out unbroken")
    total = len(updates)
    assert victim.run(f"{line} --out encoder", victim.at_update, 7, [SIGKILL], 0) == -SIGKILL
    data = Trajectories.load("data")
    Trajectories(replace(e, environment=1 - e.environment) for e in data.episodes).save("swapped")
    for change in ("--data swapped", "--contrast 1"):
        assert "unfinished encoder" in command(f"{line} {change} --out encoder", status=1).err
    updates.clear()
    command(f"{line} --out encoder")
    assert len(updates) == total - 6
    assert contents(Path("encoder")) == contents(Path("unbroken"))


def test_a_second_ctrl_c_does_not_wait_to_save(training):
    assert victim.run(f"{training} --dynamics vq --out run", victim.at_update, 2, [SIGINT, SIGINT]) == 130
    assert not Path("run/unfinished").exists()


def test_checkpoints_from_other_settings_need_force(command, training, contents, updates):
    line = f"{training} --until policy --dynamics vq"
    command(f"{line} --until actions --out run")
    victim.run(f"{line} --out run", victim.at_update, 2, [SIGTERM])
    before = contents(Path("run"))
    assert "stages policy do" in command(f"{line} --policy-steps 6 --out run", status=1).err
    assert "stages data, actions, policy do" in command(f"{line} --seed 1 --out run", status=1).err
    assert contents(Path("run")) == before
    updates.clear()
    command(f"{line} --policy-steps 6 --force --out run")
    assert len(updates) == 6
    assert not Path("run/unfinished").exists()


@pytest.mark.parametrize(("number", "seconds_between_saves"), [(SIGTERM, 1e9), (SIGKILL, 0)])
def test_ppo_goes_on_from_its_last_update(number, seconds_between_saves, command, training, run, updates):
    line = f"{training} --finetune-steps {3 * ROLLOUT} --out run"
    assert victim.run(line, victim.at_environment_step, ROLLOUT + 200, number, seconds_between_saves) != 0
    (checkpoint,) = run.glob("unfinished/*/agent")
    assert (steps_taken(checkpoint), load_agent(run).num_timesteps) == (2 * ROLLOUT, ROLLOUT)
    assert "stages finetune do" in command(f"{line} --finetune-steps 2", status=1).err
    command(f"{line} --finetune-steps 1")
    command(line)
    assert 0 < len(updates) <= 10, "one rollout's epochs"
    assert load_agent(run).num_timesteps == 3 * ROLLOUT
    assert not (run / "unfinished").exists()


@pytest.mark.parametrize(
    ("reward", "event"), [(np.nan, f"gave NaN at step {2 * ROLLOUT + 8}"), (1e38, f"became nan at step {3 * ROLLOUT}")]
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_ppo_stops_at_nan_and_keeps_its_last_good_update(reward, event, command, training, run, monkeypatch):
    step = WorldEnv.step

    def spoiled(env, action):
        observation, usual, *rest = step(env, action)
        return observation, reward if any(run.glob("unfinished/*/agent")) else usual, *rest

    monkeypatch.setattr(WorldEnv, "step", spoiled)
    monkeypatch.setattr("latent_actions.storage.resuming.SECONDS_BETWEEN_SAVES", 0)
    message = command(f"{training} --finetune-steps {4 * ROLLOUT} --out run", status=1).err
    assert event in message
    assert "checkpoint is kept in run/unfinished/finetune-" in message
    assert steps_taken(next(run.glob("unfinished/*/agent"))) == 2 * ROLLOUT


@pytest.mark.parametrize(("number", "seconds_between_saves"), [(SIGINT, 1e9), (SIGKILL, 0)])
def test_a_recording_keeps_its_finished_episodes(number, seconds_between_saves, command):
    command(f"{COLLECT} --out unbroken")
    assert victim.run(COLLECT, victim.at_episode, 15, number, seconds_between_saves) != 0
    assert "unfinished recording" in command(f"{COLLECT} --seed 1", status=1).err
    command(COLLECT)
    data, unbroken = Trajectories.load("data"), Trajectories.load("unbroken")
    assert [sum(len(e) for e in data.episodes if e.environment == c) for c in (0, 1)] == [200, 200]
    assert digest(Trajectories(data.episodes[:15])) == digest(Trajectories(unbroken.episodes[:15]))
    assert digest(data) != digest(unbroken)
    assert len({episode.hidden_states.tobytes() for episode in data.episodes}) == len(data.episodes)
    assert {file.suffix for file in Path("data").iterdir()} == {".json", ".npy"}


def test_a_young_recording_is_made_again_and_comes_out_the_same(command):
    command(f"{COLLECT} --out unbroken")
    assert victim.run(COLLECT, victim.at_episode, 15, SIGTERM, 0, 1e9) == 143
    command(COLLECT)
    assert digest(Trajectories.load("data")) == digest(Trajectories.load("unbroken"))


def test_a_forced_recording_resumes_and_until_then_the_old_run_stands(command, training, run, monkeypatch):
    line, before = f"{training} --seed 1 --until data --force --out run", result(run)
    # Each command first records a single step, to see the environment's spaces.
    assert victim.run(line, victim.at_episode, 1 + 6, SIGKILL, 0) == -SIGKILL
    command(f"{training} --out run")
    assert result(run)[1:] == before[1:]
    added, add = [], episode_log.EpisodeLog.add
    monkeypatch.setattr(
        episode_log.EpisodeLog, "add", lambda self, episode: added.append(episode) or add(self, episode)
    )
    command(line)
    assert len(added) == 1 + len(Trajectories.load(run / "data").episodes) - 6
    assert not (run / "unfinished").exists()


def test_a_second_process_is_refused_until_the_first_dies(command, training):
    line, (ours, theirs) = f"{training} --until actions --out run", victim.PROCESSES.Pipe()
    holder = victim.start(line, victim.pause_at_update, theirs)
    theirs.close()
    try:
        assert ours.recv() == "training"
        for second in (line, f"{line} --seed 1 --force", f"{COLLECT} --out run"):
            assert "being written by another process" in command(second, status=1).err
        holder.kill()
        holder.join()
        command(line)
    finally:
        ours.close()
        holder.kill()
    assert not Path("run/.lock").exists()


def test_a_full_disk_leaves_the_last_good_checkpoint(command, training, finished_run, contents):
    line = f"{training} --out run"
    victim.run(line, victim.at_update, 3, [SIGTERM])
    before = contents(Path("run/unfinished"))
    assert victim.run(line, victim.limit_files_to, 50_000) == 1
    assert printed().splitlines()[-1].startswith("error: There is no room to write run/unfinished")
    assert contents(Path("run/unfinished")) == before
    command(line)
    assert result("run") == result(finished_run)
