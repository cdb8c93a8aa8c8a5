"""Callables in; results or failures out, as they finish."""

import os
import re
import sys
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from latent_actions.errors import InputError
from latent_actions.jobs.resources import Resources
from latent_actions.jobs.task import Failure
from latent_actions.runtime.interrupts import stop_deferred

if TYPE_CHECKING:
    import submitit


@dataclass(frozen=True)
class Outcome:
    """What a job returned or, if there is a `failure`, why it did not. The `log` holds all that it printed.

    An `adopted` job was started by an earlier command, and did what that one asked of it.
    """

    name: str
    log: Path
    value: Any = None
    failure: str | None = None
    adopted: bool = False


class Queue(Protocol):
    running: dict[str, "submitit.Job[Any]"]

    def adopt(self, logs: Mapping[str, Path]) -> None:
        """Add to `running` those of the earlier jobs with these logs that are still going."""

    def room(self) -> int:
        """How many jobs `start` would take now."""

    def start(self, works: Mapping[str, bytes]) -> None: ...

    def ended(self) -> dict[str, str]:
        """The jobs that are over, each with what to say if it left no result. Waits a moment if there are none."""

    def stop(self) -> None: ...


def run_jobs(jobs: Mapping[str, Callable[[], Any]], logs: Path, resources: Resources) -> Generator[Outcome, None, None]:
    """Run each job in a process of its own. One that fails or is killed does not disturb the others.

    Closing the generator stops the jobs that are left, so use it within `contextlib.closing`. A job is stopped by
    `interrupts.Stopped`, and one that Slurm requeues is called again from its start.
    """
    queue = _queue(logs.resolve() / "submitit", resources)
    import cloudpickle

    links = {name: log_of(name, logs) for name in jobs}
    try:
        queue.adopt({name: link.resolve() for name, link in links.items() if link.is_symlink()})
        adopted = set(queue.running)
        waiting = [name for name in jobs if name not in adopted]
        while waiting or queue.running:
            while batch := list(islice(waiting, queue.room())):
                del waiting[: len(batch)]
                with stop_deferred():  # A job that had started and was not yet listed could not be stopped.
                    queue.start({name: cloudpickle.dumps(jobs[name]) for name in batch})
                    for name in batch:
                        links[name].unlink(missing_ok=True)
                        links[name].symlink_to(os.path.relpath(queue.running[name].paths.stdout, logs.resolve()))
            for name, otherwise in queue.ended().items():
                result = _result(queue.running.pop(name), otherwise)
                if isinstance(result, Failure):
                    yield Outcome(name, links[name], failure=" ".join(result.cause.split()), adopted=name in adopted)
                else:
                    yield Outcome(name, links[name], result, adopted=name in adopted)
    finally:
        queue.stop()


def log_of(name: str, logs: Path) -> Path:
    """A link to the log of the job's latest attempt."""
    return logs / (re.sub(r"[^\w=,.+-]", "_", name) + ".log")


def _queue(folder: Path, resources: Resources) -> Queue:
    if sys.platform == "win32":
        raise InputError("submitit does not run on Windows; use WSL.")
    if find_spec("submitit") is None:
        raise InputError('Running jobs needs submitit; run `pip install ".[cluster]"` in a clone of latent-actions.')
    if "%" in str(folder):
        raise InputError(f"submitit takes the % in {folder.parent} for a placeholder; choose a path without one.")
    from latent_actions.jobs.local import LocalQueue
    from latent_actions.jobs.slurm import SlurmQueue

    return LocalQueue(folder, resources) if resources.slurm is None else SlurmQueue(folder, resources)


def _result(job: "submitit.Job[Any]", otherwise: str) -> Any:
    if not job.paths.result_pickle.exists():
        return Failure(otherwise)
    try:
        return job.result()
    except Exception as error:
        # Raised around the work and not in it, as when a job is out of requeues. submitit quotes the traceback.
        last_line = re.search(r"\n(?:[\w.]+: )?(.+)\n+-{20,}\nYou can check", str(error))
        return Failure(last_line[1] if last_line else f"{type(error).__name__}: {error}")
