"""Jobs as processes on this machine.

They are plain subprocesses. A `ProcessPoolExecutor` fails all of its jobs when one is killed, and submitit's local
executor hides the GPUs and the exit status, and gives a job one second to save.
"""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Generator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from latent_actions.jobs import task
from latent_actions.jobs.outcomes import Outcome, attempt_folder, link_log
from latent_actions.jobs.resources import Resources
from latent_actions.runtime.interrupts import stop_deferred

POLL_SECONDS = 0.1


def run_locally(
    jobs: Mapping[str, Callable[[], Any]], logs: Path, resources: Resources
) -> Generator[Outcome, None, None]:
    waiting = list(jobs)
    running: dict[int, _Job] = {}
    try:
        while waiting or running:
            for slot in range(resources.local_jobs()):
                if waiting and slot not in running:
                    name = waiting.pop(0)
                    with stop_deferred():  # A job that had started and was not yet listed could not be stopped.
                        running[slot] = _Job(name, jobs[name], logs, _environment(resources, slot))
            time.sleep(POLL_SECONDS)
            for slot, job in list(running.items()):
                if job.process.poll() is not None:
                    running.pop(slot).kill()
                    yield Outcome.of(job.name, logs, job.result())
    finally:
        _stop(running.values())


class _Job:
    """It leads a session, so that the terminal's signals spare it and whatever it starts can be ended with it."""

    def __init__(self, name: str, work: Callable[[], Any], logs: Path, environment: Mapping[str, str]) -> None:
        self.name, self.folder = name, attempt_folder(logs, "local-")
        self.folder.mkdir(parents=True)
        (self.folder / task.WORK).write_bytes(cloudpickle.dumps(work))
        link_log(name, logs, self.folder / "log.out")
        program = f"import sys, {task.__name__} as task; task.run_local(sys.argv[1], {os.getpid()})"
        line = [sys.executable, "-u", "-c", program, str(self.folder)]
        with (self.folder / "log.out").open("wb") as log:
            self.process = subprocess.Popen(line, env=environment, stdout=log, stderr=log, start_new_session=True)

    def kill(self) -> None:
        with suppress(OSError):  # Nothing is left of it.
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def result(self) -> Any:
        try:
            return pickle.loads((self.folder / task.RESULT).read_bytes())
        except (FileNotFoundError, EOFError, pickle.UnpicklingError):
            if (status := self.process.returncode) == -signal.SIGKILL:
                return task.Failure("It was killed, perhaps for using too much memory.")
            return task.Failure(f"It crashed: {signal.strsignal(-status) if status < 0 else f'exit status {status}'}.")
        except Exception as error:
            return task.Failure.of(error)


def _environment(resources: Resources, slot: int) -> dict[str, str]:
    """Each slot takes one of the listed GPUs, in turn."""
    environment = os.environ | resources.thread_limits()
    if gpus := environment.get("CUDA_VISIBLE_DEVICES"):
        environment["CUDA_VISIBLE_DEVICES"] = gpus.split(",")[slot % len(gpus.split(","))]
    return environment


def _stop(jobs: Collection[_Job]) -> None:
    deadline = time.monotonic() + task.SECONDS_TO_SAVE
    try:
        for job in jobs:
            job.process.terminate()
        while time.monotonic() < deadline and any(job.process.poll() is None for job in jobs):
            time.sleep(POLL_SECONDS)
    finally:  # Also after a second Ctrl-C, which means "now".
        for job in jobs:
            job.kill()
