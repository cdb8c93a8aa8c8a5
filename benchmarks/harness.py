"""Runs a benchmark's jobs, one thread each, and keeps their results with the commit and machine they came from."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from latent_actions.errors import InputError
from latent_actions.jobs.resources import Resources
from latent_actions.jobs.runner import run_jobs
from latent_actions.runtime.interrupts import Stopped, stopping_on_signals
from latent_actions.runtime.memory import keep_freed_memory
from latent_actions.storage.files import replacing

RESULTS = Path(__file__).parent / "results"
LOGS = Path(__file__).parent / "cache" / "logs"
MIXED = "mixed commits"
Row = dict[str, Any]
Job = Callable[[str], Row]
"""Takes the device to train on."""


def main(
    name: str, jobs: Mapping[str, Job], report: Callable[[dict[str, Row]], str], *, reports_parts: bool = False
) -> None:
    parser = argparse.ArgumentParser(description=f"Run the jobs of {name} that have no result yet, and print tables.")
    parser.add_argument("--only", default="", help="a regular expression that a job's name must match")
    parser.add_argument("--again", action="store_true", help="also rerun jobs that have a result")
    parser.add_argument("--report", action="store_true", help="run nothing")
    parser.add_argument("--workers", type=int, help="the most jobs at once: 2 here, and all on Slurm, by default")
    parser.add_argument("--cpus", type=int, help="cores for each job")
    parser.add_argument("--slurm", nargs="*", metavar="NAME=VALUE", help="submit to Slurm, with sbatch's long options")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--results", type=Path, default=RESULTS / f"{name}.json")
    parser.add_argument("--commit", help="the commit to record, in a copy of the code that git does not know")
    options = parser.parse_args()
    rows: dict[str, Row] = json.loads(options.results.read_text()) if options.results.exists() else {}
    chosen = [key for key in jobs if re.search(options.only, key) and (options.again or key not in rows)]
    failed = []
    if chosen and not options.report:
        commit = options.commit or _commit()
        work = {key: partial(_run, jobs[key], options.device, commit) for key in chosen}
        try:
            failed = _run_all(work, LOGS / name, options, rows)
        except InputError as error:
            sys.exit(f"error: {error}")
        except Stopped as stop:
            print("interrupted; the jobs that had finished are saved.", file=sys.stderr)
            sys.exit(128 + stop.number)
    if missing := [key for key in jobs if key not in rows]:
        print(f"{len(missing)} of {len(jobs)} jobs have no result, such as {missing[0]!r}.")
    if not missing or reports_parts:
        print(report({key: rows[key] for key in jobs if key in rows}))
    if failed:
        sys.exit(f"error: {len(failed)} of {len(chosen)} jobs failed, such as {failed[0]!r}.")


def save(path: Path, rows: dict[str, Row]) -> None:
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(_rounded(rows[key]))}" for key in sorted(rows))
    with replacing(path) as file:
        file.write(f"{{\n{lines}\n}}\n".encode())


def table(headings: Sequence[str], lines: Iterable[Sequence[Any]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in (headings, ["---"] * len(headings), *lines))


def of_one_commit(rows: Iterable[Row]) -> bool:
    return len({row["commit"] for row in rows}) <= 1


def pooled(rows: Iterable[Row], figure: str) -> str:
    """A figure that sums up several jobs. It describes no version of the code unless they all ran on the same one."""
    return figure if of_one_commit(rows) else MIXED


def _run_all(
    work: Mapping[str, Callable[[], Row]], logs: Path, options: argparse.Namespace, rows: dict[str, Row]
) -> list[str]:
    """Save each result as it comes, and return the names of the jobs that failed."""
    slurm = None if options.slurm is None else tuple(options.slurm)
    workers = 2 if options.workers is None and slurm is None else options.workers
    resources, failed = Resources(jobs=workers, cpus=options.cpus, slurm=slurm), []
    with stopping_on_signals(), closing(run_jobs(work, logs, resources)) as outcomes:
        for outcome in outcomes:
            if outcome.failure:
                failed.append(outcome.name)
                print(f"{outcome.name} failed: {outcome.failure} The log is {outcome.log}", file=sys.stderr)
                continue
            rows[outcome.name] = outcome.value
            print(f"{outcome.name}: {outcome.value['seconds']:.0f} s", flush=True)
            save(options.results, rows)
    return failed


def _run(job: Job, device: str, commit: str) -> Row:
    import torch

    torch.set_num_threads(1)
    keep_freed_memory()
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    row = job(device)
    vectors = torch.backends.cpu.get_cpu_capability()  # Virtual machines of different speeds share one name.
    hardware = f"{_processor()}, {vectors}" if device == "cpu" else torch.cuda.get_device_name()
    machine = f"{hardware}, torch {torch.__version__}"
    return row | {"seconds": time.perf_counter() - start, "machine": machine, "commit": commit}


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{found[1] if found else platform.processor()}, {os.cpu_count()} cores"


def _commit() -> str:
    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=RESULTS.parent, capture_output=True, text=True).stdout.strip()

    changed = git("status", "--porcelain", "--untracked-files=no", "--", ":(top)*.py")
    return (git("rev-parse", "--short", "HEAD") or "unknown") + ("-modified" if changed else "")


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value
