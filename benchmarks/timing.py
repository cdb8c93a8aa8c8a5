"""Wall-clock time of whole commands, with every core. Run it alone, with `--workers 1`."""

import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.harness import Row, main, table

COMMANDS = {
    "make demo": "--env MountainCar-v0",
    "PointMass, to the end of stage 1": "--env LatentActions/PointMass-v0 --until actions",
    "Forage, to the end of fine-tuning": "--env LatentActions/Forage-v0 --steps 100000 --labels 32",
}


def run(arguments: str, device: str) -> Row:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "latent_actions.scripts.train", *arguments.split()]
        subprocess.run([*command, "--device", device, "--out", out], check=True)
    return {}


def report(rows: dict[str, Row]) -> str:
    lines = ([name, f"`{COMMANDS[name]}`", f"{row['seconds']:.0f}"] for name, row in rows.items())
    return table(["", "`latent-actions train`", "seconds"], lines)


if __name__ == "__main__":
    main("timing", {name: partial(run, arguments) for name, arguments in COMMANDS.items()}, report)
