"""The processor time that each command takes to start and print its help."""

import resource
import subprocess
import sys
from statistics import median

from benchmarks.harness import Job, Row
from benchmarks.manual import table
from latent_actions.scripts.main import COMMANDS

REPEATS = 3


def run(device: str) -> Row:
    lines = ["--help", *(f"{command} --help" for command in COMMANDS)]
    return {"medians": {line: median(_seconds(line) for _ in range(REPEATS)) for line in lines}}


def _seconds(line: str) -> float:
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [sys.executable, "-m", "latent_actions.scripts.main", *line.split()], check=True, capture_output=True
    )
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    return end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime


def tables(rows: dict[str, Row]) -> dict[str, str]:
    lines = ([f"`{line}`", f"{seconds:.2f}"] for line, seconds in rows["help"]["medians"].items())
    return {"commands": table(["`latent-actions`", "seconds"], lines)}


JOBS: dict[str, Job] = {"help": run}
