"""Callables in; results or failures out, as they finish."""

import sys
from collections.abc import Callable, Generator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from latent_actions.errors import InputError
from latent_actions.jobs.local import run_locally
from latent_actions.jobs.outcomes import Outcome, log_of
from latent_actions.jobs.resources import Resources

__all__ = ["Outcome", "log_of", "run_jobs"]


def run_jobs(jobs: Mapping[str, Callable[[], Any]], logs: Path, resources: Resources) -> Generator[Outcome, None, None]:
    """Run each job in a process of its own. One that fails or is killed does not disturb the others.

    Closing the generator stops the jobs that are left, so use it within `contextlib.closing`. A job is stopped by
    `interrupts.Stopped`, and one that Slurm requeues is called again from its start.
    """
    if sys.platform == "win32":
        raise InputError("Jobs are stopped by signals that Windows lacks; use WSL.")
    if resources.slurm is None:
        return run_locally(jobs, logs, resources)
    if find_spec("submitit") is None:
        raise InputError('Slurm needs submitit; run `pip install ".[cluster]"` in a clone of latent-actions.')
    from latent_actions.jobs.slurm import run_on_slurm

    return run_on_slurm(jobs, logs, resources)
