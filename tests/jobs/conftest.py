import os
import signal
import time
from contextlib import closing

import pytest

from latent_actions.jobs.resources import Resources
from latent_actions.jobs.runner import run_jobs


@pytest.fixture
def outcomes(tmp_path):
    """Runs jobs to their end, and returns their outcomes by name."""

    def run(jobs, /, **resources):
        with closing(run_jobs(jobs, tmp_path / "logs", Resources(**resources))) as found:
            return {outcome.name: outcome for outcome in found}

    return run


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture
def patient(tmp_path):
    """Makes a job that works until it is told to stop, saves slowly, and when called again returns what it saved."""

    def make(name, warning=None):
        def job():
            from latent_actions.runtime.interrupts import stop_deferred, stop_requested

            if (saved := tmp_path / f"{name}.saved").exists():
                return saved.read_text()
            with stop_deferred():
                (tmp_path / f"{name}.new").write_text(str(os.getpid()))
                (tmp_path / f"{name}.new").rename(tmp_path / f"{name}.pid")
                if warning:
                    signal.raise_signal(warning)
                deadline = time.monotonic() + 60
                while not stop_requested() and time.monotonic() < deadline:
                    time.sleep(0.02)
                time.sleep(0.3)  # Longer than the owner takes to look again.
                saved.write_text("progress")

        return job

    return make
