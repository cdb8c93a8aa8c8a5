"""Against stand-ins for Slurm's programs, which run the real batch script on this machine."""

import os
import signal
import time
from contextlib import closing

import pytest

from latent_actions.errors import InputError
from latent_actions.jobs import slurm
from latent_actions.jobs.resources import Resources
from latent_actions.jobs.runner import run_jobs

PROGRAMS = {
    "sbatch": """
        if grep -q partition=nowhere "$1"; then echo "sbatch: error: invalid partition" >&2; exit 1; fi
        id=$((100 + $(ls "$STATE" | grep -c script)))
        cp "$1" "$STATE/$id.script"
        last=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "$1")
        for index in $(seq 0 "${last:-0}"); do (
            export SLURM_JOB_ID=$id JOB=$id${last:+_$index}
            [ -z "$last" ] || export SLURM_ARRAY_JOB_ID=$id SLURM_ARRAY_TASK_ID=$index
            echo RUNNING > "$STATE/$JOB.state"
            (
                while true; do
                    bash "$STATE/$id.script"; status=$?
                    rm "$STATE/$JOB.requeue" || break
                done
                case $status in 0) end=COMPLETED;; 137) end=OUT_OF_MEMORY;; 143) end=CANCELLED;; *) end=FAILED;; esac
                echo $end > "$STATE/$JOB.state"
            ) &
        ) > /dev/null 2>&1; done
        echo "Submitted batch job $id"
    """,
    "srun": """
        log=${3//%A_%a/$JOB}; log=${log//%j/$JOB}; shift 3
        # As on a node that has room for two tasks, unless it is told how many to start.
        tasks=2; while [[ $1 == --* ]]; do [[ $1 == --ntasks=* ]] && tasks=${1#*=}; shift; done
        echo $tasks > "$STATE/$JOB.tasks"
        echo $$ > "$STATE/$JOB.pid"
        exec "$@" >> "${log//%t/0}" 2>&1
    """,
    "sacct": """
        echo "JobID|State|NodeList"
        for file in "$STATE"/*.state; do echo "$(basename "$file" .state)|$(cat "$file")|node"; done
    """,
    "scontrol": 'touch "$STATE/$2.requeue"',
    "scancel": 'for job; do kill "$(cat "$STATE/$job.pid")"; done',
}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    folder = tmp_path / "cluster"
    folder.mkdir()
    for name, script in PROGRAMS.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\nSTATE='{folder}'\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(slurm, "ACCOUNTING_SECONDS", 0.4)
    return folder


def test_an_array_has_its_options_and_survives_a_kill_and_a_time_limit(cluster, outcomes, patient):
    jobs = {
        "threads": lambda: os.environ["OMP_NUM_THREADS"],
        "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "slow": patient("slow", signal.SIGUSR2),  # Slurm sends this before the time limit.
    }
    found = outcomes(jobs, jobs=2, cpus=4, slurm=("partition=gpu", "time=2:30:00", "gpus=1", "mem=16G", "exclusive"))
    assert found["threads"].value == "4"
    assert found["killed"].failure == "Slurm reports OUT_OF_MEMORY."
    assert found["killed"].log.is_file()
    assert found["slow"].value == "progress"
    lines = (cluster / "100.script").read_text().splitlines()
    options = "partition=gpu time=150 gpus=1 mem=16G exclusive cpus-per-task=4 array=0-2%2 requeue"
    assert {f"#SBATCH --{option}" for option in options.split()} <= set(lines)
    assert [file.read_text() for file in cluster.glob("*.tasks")] == ["1\n"] * 3


@pytest.mark.parametrize(("options", "cause"), [((), "too many times"), (("no-requeue",), "may not be requeued")])
def test_requeueing_has_an_end(options, cause, cluster, outcomes, monkeypatch):
    monkeypatch.setattr(slurm, "REQUEUES_FOR_TIME", 0)
    failure = outcomes({"job": lambda: signal.raise_signal(signal.SIGUSR2)}, slurm=("time=5", *options))["job"].failure
    assert cause in failure
    assert len(failure) < 80


def test_jobs_outlive_a_lost_terminal_are_taken_over_and_can_be_cancelled(cluster, patient, until, tmp_path):
    jobs = {"quick": lambda: 1, "slow": patient("slow")}
    with closing(run_jobs(jobs, tmp_path / "logs", Resources(slurm=()))) as abandoned:
        assert next(abandoned).name == "quick"
        until((tmp_path / "slow.pid").exists)
        with closing(run_jobs(jobs, tmp_path / "logs", Resources(slurm=()))) as again:
            assert next(again).name == "quick"
        assert "--array" not in (cluster / "101.script").read_text()
        until(lambda: (cluster / "100_1.state").read_text() == "CANCELLED\n")
        assert (tmp_path / "slow.saved").exists()
        (cluster / "scancel").write_text("#!/bin/sh")  # Its process id may be another's by now.


def test_an_outcome_says_whether_an_earlier_command_started_its_job(cluster, outcomes, tmp_path):
    signal_file = tmp_path / "go"

    def wait():
        while not signal_file.exists():
            time.sleep(0.05)

    with closing(run_jobs({"quick": lambda: 1, "slow": wait}, tmp_path / "logs", Resources(slurm=()))) as abandoned:
        next(abandoned)
        found = outcomes({"quick": signal_file.touch, "slow": wait}, slurm=())
        (cluster / "scancel").write_text("#!/bin/sh")
    assert {name: outcome.adopted for name, outcome in found.items()} == {"quick": False, "slow": True}


def test_a_refusal_and_a_missing_slurm_are_explained(cluster, outcomes, monkeypatch):
    with pytest.raises(InputError, match="invalid partition"):
        outcomes({"job": print}, slurm=("partition=nowhere",))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="sbatch is not on the PATH"):
        outcomes({"job": print}, slurm=())


@pytest.mark.parametrize(
    ("limit", "minutes"), [("90", 90), ("10:30", 11), ("4:00:00", 240), ("1-12", 2160), ("1-0:30", 1470)]
)
def test_times_are_read_as_sbatch_reads_them(limit, minutes):
    assert Resources(slurm=(f"time={limit}",)).minutes() == minutes


@pytest.mark.parametrize(
    ("word", "cure"),
    [("time=4h", "give minutes"), ("time=4:00", "240 s"), ("cpus-per-task=2", "--cpus"), ("=", "mem=")],
)
def test_bad_options_are_refused(word, cure):
    with pytest.raises(InputError, match=cure):
        Resources(slurm=(word,))
