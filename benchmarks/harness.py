"""Runs a benchmark's jobs, one thread each, and keeps their results with the commit and machine they came from."""

import argparse
import json
import multiprocessing
import os
import platform
import re
import subprocess
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from latent_actions.files import replacing
from latent_actions.scripts.shell import keep_freed_memory

RESULTS = Path(__file__).parent / "results"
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
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--results", type=Path, default=RESULTS / f"{name}.json")
    parser.add_argument("--commit", help="the commit to record, in a copy of the code that git does not know")
    options = parser.parse_args()
    rows: dict[str, Row] = json.loads(options.results.read_text()) if options.results.exists() else {}
    chosen = [key for key in jobs if re.search(options.only, key) and (options.again or key not in rows)]
    if chosen and not options.report:
        commit = options.commit or _commit()
        with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
            pending = {pool.submit(_run, jobs[key], options.device): key for key in chosen}
            for future in as_completed(pending):
                if future.exception():
                    traceback.print_exception(future.exception())
                    continue
                rows[pending[future]] = future.result() | {"commit": commit}
                print(f"{pending[future]}: {rows[pending[future]]['seconds']:.0f} s", flush=True)
                save(options.results, rows)
    if missing := [key for key in jobs if key not in rows]:
        print(f"{len(missing)} of {len(jobs)} jobs have no result, such as {missing[0]!r}.")
    if not missing or reports_parts:
        print(report({key: rows[key] for key in jobs if key in rows}))


def save(path: Path, rows: dict[str, Row]) -> None:
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(_rounded(rows[key]))}" for key in sorted(rows))
    with replacing(path) as file:
        file.write(f"{{\n{lines}\n}}\n".encode())


def table(headings: Sequence[str], lines: Iterable[Sequence[Any]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in (headings, ["---"] * len(headings), *lines))


def _run(job: Job, device: str) -> Row:
    import torch

    torch.set_num_threads(1)
    keep_freed_memory()
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    row = job(device)
    hardware = _processor() if device == "cpu" else torch.cuda.get_device_name()
    return row | {"seconds": time.perf_counter() - start, "machine": f"{hardware}, torch {torch.__version__}"}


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
