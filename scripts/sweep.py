"""`latent-actions sweep`"""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import tyro

from latent_actions.scripts.shell import execute


@dataclass(frozen=True, kw_only=True)
class Command:
    """Train a grid of agents or encoders, and tabulate and plot the results. The same command does what is left."""

    grid: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="GRID")]
    """A TOML file: train's settings, then lists of values under [axes], and any [variants.NAME].
    Or one of the papers' studies: stochasticity or covariate-shift."""
    out: Path
    """The folder for the runs, their logs and the table."""
    seed: tuple[int, ...] = ()
    """Seeds to take in place of the grid's."""
    jobs: int | None = None
    """The most runs at once. By default as many as the cores allow, or on Slurm all."""
    cpus: int | None = None
    """Cores and threads for each run. By default one, or on this machine an equal share for each of --jobs."""
    slurm: Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="[NAME=VALUE ...]")] = None
    """Submit to Slurm, with any of sbatch's long options: --slurm partition=gpu time=4:00:00 gpus=1 mem=16G."""
    device: str = "auto"
    """auto uses a CUDA GPU where a job has one."""
    force: bool = False
    """Redo the stages of runs whose input files have changed."""
    dry_run: bool = False
    """Check the grid, list the runs that are left and print the table so far. Nothing is run or written."""

    def run(self) -> None:
        from latent_actions.agents import sweep

        sweep(**asdict(self), progress=True)


if __name__ == "__main__":
    sys.exit(execute(Command))
