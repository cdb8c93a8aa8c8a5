"""`latent-actions sweep`"""

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro

from latent_actions.errors import InputError
from latent_actions.jobs.resources import Resources
from latent_actions.scripts.shell import execute, keep_freed_memory
from latent_actions.storage.files import write_csv

if TYPE_CHECKING:
    from latent_actions.agents.runs.settings import RunSettings
    from latent_actions.agents.sweeps.folder import SweepFolder
    from latent_actions.agents.sweeps.grid import Cell
    from latent_actions.jobs.runner import Outcome


@dataclass(frozen=True, kw_only=True)
class Command:
    """Train a grid of games, seeds and settings, and tabulate the returns. The same command again does what is left."""

    grid: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="GRID")]
    """A TOML file: train's settings, then lists of values under [axes], and any [variants.NAME]."""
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
        from latent_actions.agents.sweeps.checks import check
        from latent_actions.agents.sweeps.folder import SweepFolder
        from latent_actions.agents.sweeps.grid import read_grid
        from latent_actions.storage.locks import locked

        resources = Resources(jobs=self.jobs, cpus=self.cpus, slurm=self.slurm)
        cells = read_grid(self.grid, self.seed)
        check(cells, str(self.grid))
        SweepFolder.open_or_new(self.out)  # Not even a lock is put in a folder that is not ours.
        if self.dry_run:
            self._sweep(cells, resources)
        else:
            with locked(self.out):
                self._sweep(cells, resources)

    def _sweep(self, cells: Sequence["Cell"], resources: Resources) -> None:
        from latent_actions.agents.sweeps import table
        from latent_actions.agents.sweeps.folder import RUN_ROWS, TABLE, SweepFolder

        folder = SweepFolder.open_or_new(self.out)
        placed = list(zip(folder.place(cells), cells, strict=True))
        left = {name: cell for name, cell in placed if not folder.finished(name, cell)}
        total = len(dict(placed))
        print(f"{total - len(left)} of {total} runs are finished.", flush=True)
        failures: dict[str, Outcome] = {}
        if self.dry_run:
            print("".join(f"to do: {folder.run_path(name)}\n" for name in left), end="")
        else:
            folder.save()
            failures = self._train(folder, left, resources) if left else {}

        runs = [table.run_row(cell, folder, name, failures.get(name)) for name, cell in placed]
        labels = table.label_columns(cells)
        rows = table.aggregated(runs, labels)
        _print_table(rows, labels)
        for outcome in failures.values():
            print(f"failed: {outcome.name}\n  {outcome.failure}\n  The log is {outcome.log}")
        if self.dry_run:
            return
        write_csv(self.out / TABLE, [*labels, *table.TABLE_COLUMNS], rows)
        write_csv(self.out / RUN_ROWS, [*labels, "seed", *table.RUN_COLUMNS], runs)
        print(f"The table is {self.out / TABLE}, and {self.out / RUN_ROWS} has a row for each run.", flush=True)
        if unfinished := {run["run"] for run in runs if run["status"] != "finished"}:
            raise InputError(f"{len(unfinished)} of {total} runs did not finish; the same command tries those again.")

    def _train(self, folder: "SweepFolder", cells: dict[str, "Cell"], resources: Resources) -> dict[str, "Outcome"]:
        """Returns the failures."""
        from latent_actions.agents.sweeps.folder import LOGS
        from latent_actions.jobs.runner import run_jobs

        jobs = {
            name: partial(_train_one, cell.settings, folder.run_path(name).absolute(), self.device, self.force)
            for name, cell in cells.items()
        }
        where = "on Slurm" if self.slurm is not None else f"here, {min(len(jobs), resources.local_jobs())} at a time"
        print(f"Running {len(jobs)} {where}, {resources.threads()} thread(s) each; see {self.out / LOGS}.", flush=True)
        failures = {}
        with closing(run_jobs(jobs, self.out / LOGS, resources)) as outcomes:
            for count, outcome in enumerate(outcomes, 1):
                if outcome.failure:
                    failures[outcome.name] = outcome
                elif not outcome.adopted:  # That one may have read its inputs before they changed.
                    folder.accept_inputs(outcome.name, cells[outcome.name])
                news = f"failed. {outcome.failure}" if outcome.failure else "finished."
                print(f"[{count}/{len(jobs)}] {outcome.name} {news}", flush=True)
        return failures


def _train_one(settings: "RunSettings", out: Path, device: str, force: bool) -> None:
    from latent_actions.scripts.train import Command as Train

    keep_freed_memory()
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    Train(**values, out=out, device=device, force=force).run()


def _print_table(rows: Sequence[dict[str, Any]], labels: Sequence[str]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    def estimate(row: dict[str, Any], name: str) -> str:
        if f"{name}_low" not in row:
            return f"{row[name]:.2f}" if name in row else ""
        value, low, high = (row[name + end] for end in ("", "_low", "_high"))
        # Only the aggregate of several games has no return of its own, and its interval is lopsided.
        return f"{value:.2f} ± {high - value:.2f}" if "decoded" in row else f"{value:.2f} ({low:.2f} to {high:.2f})"

    shown = [name for name in ("decoded", "finetuned", "normalised", "score") if any(name in row for row in rows)]
    table = Table(*labels, box=box.SIMPLE_HEAD, caption="Means over seeds, with 95% intervals" if shown else None)
    for heading in ("runs", *shown):
        table.add_column(heading.replace("finetuned", "fine-tuned"), justify="right")
    for row in rows:
        runs = f"{row['finished']}/{row['runs']}" + (f", {row['failed']} failed" if row["failed"] else "")
        names = [(row[name] or "").removeprefix("LatentActions/") for name in labels]
        table.add_row(*names, runs, *(estimate(row, name) for name in shown))
    # A narrow terminal may wrap the lines, but no figure is cut short.
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)


if __name__ == "__main__":
    sys.exit(execute(Command))
