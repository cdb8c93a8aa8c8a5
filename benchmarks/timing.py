"""Wall-clock time of whole commands, with every core. Run it alone, with `--workers 1`."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median

from benchmarks.harness import Row, main, table
from latent_actions.scripts.main import COMMANDS

HELP, REPEATS = "--help", 5
RUNS = {
    "make demo": "--env MountainCar-v0",
    "PointMass, to the end of stage 1": "--env LatentActions/PointMass-v0 --until actions",
}


def run(arguments: str, device: str) -> Row:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "latent_actions.scripts.train", *arguments.split()]
        subprocess.run([*command, "--device", device, "--out", out], check=True)
    return {}


def ask_for_help(device: str) -> Row:
    def seconds(line: str) -> float:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "latent_actions.scripts.main", *line.split()], check=True, capture_output=True
        )
        return time.perf_counter() - start

    lines = [HELP, *(f"{command} {HELP}" for command in COMMANDS)]
    return {"medians": {line: median(seconds(line) for _ in range(REPEATS)) for line in lines}}


def report(rows: dict[str, Row]) -> str:
    runs = ([name, f"`{RUNS[name]}`", f"{row['seconds']:.0f}"] for name, row in rows.items() if name in RUNS)
    helps = ([f"`{line}`", f"{seconds:.2f}"] for line, seconds in rows[HELP]["medians"].items())
    return (
        f"{table(['', '`latent-actions train`', 'seconds'], runs)}\n\n{table(['`latent-actions`', 'seconds'], helps)}"
    )


if __name__ == "__main__":
    main("timing", {name: partial(run, arguments) for name, arguments in RUNS.items()} | {HELP: ask_for_help}, report)
