"""Where jobs run, and what each may use."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

from latent_actions.errors import InputError, require_at_least

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
DEFAULT_MINUTES = 60
LEAST_MINUTES = 5
"""A job is stopped up to 150 s before its limit, and has to get something done first."""
_RESERVED = {
    "array": "--jobs caps the array",
    "cpus-per-task": "give --cpus",
    "cpus-per-gpu": "give --cpus",
    **dict.fromkeys(("nodes", "ntasks", "ntasks-per-node"), "a job is one process"),
    **dict.fromkeys(("output", "error", "open-mode"), "the logs have their own folder"),
    "signal": "that is how a job is told to save its work",
    "wait": "the jobs are waited for as it is",
}


@dataclass(frozen=True, kw_only=True)
class Resources:
    """None leaves a choice to the machine.

    Attributes:
        jobs: The most jobs at once. By default as many as the cores allow, or on Slurm all.
        cpus: Cores, and so threads, for each job.
        slurm: sbatch's long options as `name=value` or `name`. None runs the jobs on this machine.
    """

    jobs: int | None = None
    cpus: int | None = None
    slurm: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        require_at_least(1, jobs=self.jobs, cpus=self.cpus)
        self.minutes()

    def threads(self) -> int:
        """Never from how many jobs are left, because a resumed job repeats its result only with the same count."""
        asked = os.environ.get(THREAD_VARIABLES[0], "")
        if self.cpus or self.slurm is not None:
            return self.cpus or 1
        if asked.isdecimal() and int(asked):
            return int(asked)
        return max(1, _cores() // self.jobs) if self.jobs else 1

    def thread_limits(self) -> dict[str, str]:
        """Environment variables, which the numerical libraries read when they are imported."""
        return dict.fromkeys(THREAD_VARIABLES, str(self.threads()))

    def local_jobs(self) -> int:
        return self.jobs or max(1, _cores() // self.threads())

    def require_fit_for_logs(self, folder: Path) -> None:
        """On Slurm the folder goes into an #SBATCH line, and into submitit's patterns for file names."""
        path = str(folder.resolve())
        if self.slurm is not None and (found := re.search(r"[%\\\r\n]", path)):
            effect = "a placeholder" if found[0] == "%" else "an escape" if found[0] == "\\" else "the end of a line"
            raise InputError(f"Slurm would take the {found[0]!r} in {path!r} for {effect}; choose a path without one.")

    def sbatch_options(self) -> dict[str, str | bool]:
        options: dict[str, str | bool] = {}
        for word in self.slurm or ():
            if not (found := re.fullmatch(r"([a-z][a-z_-]+)(?:=([^\r\n]+))?", word)):
                raise InputError(f"--slurm has {word!r}; give sbatch's long options as in partition=gpu mem=16G.")
            name = found[1].replace("_", "-")
            if name in _RESERVED:
                raise InputError(f"--slurm cannot set {name}; {_RESERVED[name]}.")
            options[name] = found[2] or True
        return options

    def minutes(self) -> int:
        """The time limit, from any of sbatch's ways to write it."""
        limit = str(self.sbatch_options().get("time", DEFAULT_MINUTES))
        if not re.fullmatch(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}", limit):
            raise InputError(f"--slurm has time={limit}; give minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS.")
        days, _, clock = limit.rpartition("-")
        parts = [int(part) for part in clock.split(":")]
        units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
        seconds = int(days or 0) * 86_400 + sum(part * unit for part, unit in zip(parts, units, strict=False))
        if seconds < 60 * LEAST_MINUTES:
            raise InputError(f"--slurm has time={limit}, which is {seconds} s; give at least {LEAST_MINUTES} minutes.")
        return math.ceil(seconds / 60)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
