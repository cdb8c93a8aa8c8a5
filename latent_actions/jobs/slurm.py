"""Jobs as Slurm arrays, through submitit."""

import io
import shutil
import subprocess
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import cloudpickle
import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError
from submitit.slurm.slurm import SlurmInfoWatcher

from latent_actions.errors import InputError
from latent_actions.jobs.outcomes import Outcome, attempt_folder, link_log, log_of
from latent_actions.jobs.resources import Resources
from latent_actions.jobs.task import Failure, SlurmTask
from latent_actions.runtime.interrupts import stop_deferred

LARGEST_ARRAY = 1000
"""Slurm's default limit. More jobs than this go in several arrays."""
REQUEUES_FOR_TIME = 3
POLL_SECONDS, ACCOUNTING_SECONDS = 2.0, 30.0
ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)
_PREFIX = "slurm-"

Submitted = dict[str, submitit.Job[Any]]


def run_on_slurm(
    jobs: Mapping[str, Callable[[], Any]], logs: Path, resources: Resources
) -> Generator[Outcome, None, None]:
    if missing := [name for name in ("sbatch", "srun", "sacct", "scancel") if not shutil.which(name)]:
        raise InputError(f"Slurm's {missing[0]} is not on the PATH; run this on a login node, or without --slurm.")
    resources.require_fit_for_logs(logs)
    running = _adopt({name: log_of(name, logs).resolve() for name in jobs if log_of(name, logs).is_symlink()})
    adopted, waiting = set(running), [name for name in jobs if name not in running]
    try:
        while waiting or running:
            # A cap on jobs holds for one array, so under a cap there is one at a time.
            while waiting and not (running and resources.jobs):
                array, waiting = waiting[:LARGEST_ARRAY], waiting[LARGEST_ARRAY:]
                with stop_deferred():  # A job that had started and was not yet listed could not be stopped.
                    running.update(zip(array, _submit([jobs[name] for name in array], logs, resources), strict=True))
                    for name in array:
                        link_log(name, logs, running[name].paths.stdout)
            for name, result in _results(running):
                del running[name]
                yield Outcome.of(name, logs, result, name in adopted)
    finally:
        if running:
            subprocess.run(["scancel", *(job.job_id for job in running.values())], start_new_session=True)


def _adopt(logs: Mapping[str, Path]) -> Submitted:
    """The jobs that are still queued or running from a command that lost its terminal."""
    earlier: Submitted = {
        name: submitit.SlurmJob(log.parent, log.name.removesuffix("_0_log.out"))
        for name, log in logs.items()
        if log.parent.name.startswith(_PREFIX)
    }
    going = [name for name, state in _states(earlier).items() if not state.startswith((*ENDED, "UNKNOWN"))]
    return {name: earlier[name] for name in going if not earlier[name].paths.result_pickle.exists()}


def _submit(works: list[Callable[[], Any]], logs: Path, resources: Resources) -> list[submitit.Job[Any]]:
    options = resources.sbatch_options()
    requeue = "no-requeue" not in options
    options.pop("time", None)
    executor = submitit.SlurmExecutor(attempt_folder(logs, _PREFIX), REQUEUES_FOR_TIME)
    executor.update_parameters(
        job_name="latent-actions",
        time=resources.minutes(),
        cpus_per_task=resources.threads(),
        # Without --ntasks, srun starts as many copies as fit the allocation. Some releases of it do not inherit
        # --cpus-per-task from sbatch.
        srun_args=["--ntasks=1", f"--cpus-per-task={resources.threads()}"],
        array_parallelism=resources.jobs or LARGEST_ARRAY,
        setup=[f"export {name}={value}" for name, value in resources.thread_limits().items()],
        stderr_to_stdout=True,
        wckey=None,
        additional_parameters={name.replace("-", "_"): value for name, value in options.items()}
        | ({"requeue": True} if requeue else {}),
    )
    try:
        # Inside an allocation, its variables would override ours. submitit prints the error that it also raises.
        with submitit.helpers.clean_env(), redirect_stderr(io.StringIO()):
            return executor.submit_array([SlurmTask(cloudpickle.dumps(work), requeue) for work in works])
    except (FailedJobError, FailedSubmissionError) as error:
        raise InputError(f"Slurm refused the jobs ({' '.join(str(error).split())}); correct --slurm.") from error


def _results(running: Submitted) -> Iterator[tuple[str, Any]]:
    """Each job's result as it ends, until the caller has taken them all out of `running`."""
    seemed_ended, asked = set[str](), time.monotonic()
    while running:
        for name in [name for name, job in running.items() if job.paths.result_pickle.exists()]:
            try:
                result = running[name].result()
            except FailedJobError:  # Raised around the work and not in it. submitit's text is a whole traceback.
                result = Failure("It could not be started or could not return its result.")
            except Exception as error:
                result = Failure.of(error)
            yield name, result
        if running and time.monotonic() - asked > ACCOUNTING_SECONDS:
            ended = {name: state for name, state in _states(running).items() if state.startswith(ENDED)}
            # Once is not enough: a requeued job passes through these states, and a shared disk shows a result late.
            yield from ((name, Failure(f"Slurm reports {ended[name]}.")) for name in seemed_ended & set(ended))
            seemed_ended, asked = set(ended), time.monotonic()
        time.sleep(POLL_SECONDS if running else 0)


def _states(jobs: Submitted) -> dict[str, str]:
    """From one call of sacct. submitit's shared watcher never asks again about a job that has once seemed over."""
    watcher = SlurmInfoWatcher()
    for job in jobs.values():
        watcher.register_job(job.job_id)
    watcher.update()
    return {name: watcher.get_state(job.job_id, mode="cache") for name, job in jobs.items()}
