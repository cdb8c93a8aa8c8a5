"""Jobs are closures, so that they travel by value and their processes need not import the tests."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import cloudpickle
import pytest

from latent_actions.errors import InputError
from latent_actions.jobs import resources
from latent_actions.jobs.resources import Resources
from latent_actions.jobs.runner import run_jobs

OWNER = """
import contextlib, pathlib, pickle, signal, sys
from latent_actions.runtime.interrupts import stopping_on_signals
from latent_actions.jobs.resources import Resources
from latent_actions.jobs.runner import run_jobs

signal.signal(signal.SIGINT, signal.default_int_handler)
folder = pathlib.Path(sys.argv[1])
jobs = pickle.loads((folder / "jobs").read_bytes())
with stopping_on_signals(), contextlib.closing(run_jobs(jobs, folder / "logs", Resources(jobs=1))) as outcomes:
    list(outcomes)
"""


def gone(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True, text=True).stdout.strip()
    return state[:1] in ("", "Z")


def test_failures_are_named_and_leave_the_other_jobs_alone(outcomes):
    def refuse():
        raise InputError("Too few labels.")

    found = outcomes(
        {
            "refused": refuse,
            "a/bug": lambda: {}["key"],
            "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
            "crashed": lambda: os.kill(os.getpid(), signal.SIGSEGV),
            "exited": lambda: os._exit(3),
            "fine": lambda: print("hello") or 42,
        },
        jobs=6,
    )
    assert (found["fine"].value, found["fine"].failure) == (42, None)
    assert "hello" in found["fine"].log.read_text()
    assert found["refused"].failure == "Too few labels."
    assert found["a/bug"].failure == "KeyError: 'key'"
    assert "Traceback" in found["a/bug"].log.read_text()
    assert "killed" in found["killed"].failure
    assert found["crashed"].failure.startswith("It crashed: Segmentation fault")
    assert found["exited"].failure == "It crashed: exit status 3."


def test_jobs_keep_to_the_cap_and_share_the_cores_and_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")

    def job():
        return os.environ["OMP_NUM_THREADS"], os.environ["CUDA_VISIBLE_DEVICES"]

    with closing(run_jobs(dict.fromkeys("abc", job), tmp_path, Resources(jobs=2, cpus=3))) as outcomes:
        first = next(outcomes)
        assert sorted(log.name for log in tmp_path.glob("*.log")) == ["a.log", "b.log"]
        found = {outcome.name: outcome.value for outcome in (first, *outcomes)}
    assert (found["a"], found["b"]) == (("3", "4"), ("3", "7"))
    assert found["c"] in (found["a"], found["b"])


@pytest.mark.parametrize(
    ("given", "jobs", "threads"), [({}, 8, 1), ({"jobs": 3}, 3, 2), ({"cpus": 4}, 2, 4), ({"jobs": 20}, 20, 1)]
)
def test_the_cores_are_divided(given, jobs, threads, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(resources, "_cores", lambda: 8)
    assert (Resources(**given).local_jobs(), Resources(**given).threads()) == (jobs, threads)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP], ids=["ctrl-c", "hang-up"])
def test_when_the_owner_ends_its_jobs_save_and_no_process_is_left(number, patient, until, tmp_path, checkout):
    work = patient("first")

    def with_a_child():
        (tmp_path / "child.pid").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
        work()

    (tmp_path / "jobs").write_bytes(cloudpickle.dumps({"first": with_a_child, "second": patient("second")}))
    line = [sys.executable, "-c", "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)" + OWNER, tmp_path]
    with subprocess.Popen(line, cwd=checkout, start_new_session=True, stderr=subprocess.DEVNULL) as owner:
        until((tmp_path / "first.pid").exists)
        os.killpg(owner.pid, number)  # As a terminal does.
    if number == signal.SIGINT:
        assert gone((tmp_path / "first.pid").read_text())
    until(lambda: all(gone(file.read_text()) for file in tmp_path.glob("*.pid")))
    assert [file.name for file in tmp_path.glob("*.saved")] == ["first.saved"]


def test_only_slurm_needs_submitit_and_the_error_gives_the_install_command(outcomes, monkeypatch):
    monkeypatch.setitem(sys.modules, "submitit", None)
    assert outcomes({"job": lambda: 1})["job"].value == 1
    with pytest.raises(InputError, match=r'pip install "\.\[cluster\]"'):
        outcomes({"job": print}, slurm=())
