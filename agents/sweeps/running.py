"""Training what a sweep still lacks, a job for each run."""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from latent_actions.agents.reports.hints import command_line
from latent_actions.agents.reports.sweep import RUN_ROWS, TABLE
from latent_actions.agents.sweeps import plot, table
from latent_actions.agents.sweeps.checks import check
from latent_actions.agents.sweeps.commands import Command
from latent_actions.agents.sweeps.folder import LOGS, SweepFolder
from latent_actions.agents.sweeps.grid import Cell, error_context, read_grid
from latent_actions.errors import InputError
from latent_actions.jobs import runner
from latent_actions.jobs.resources import Resources
from latent_actions.runtime.memory import keep_freed_memory
from latent_actions.storage.locks import locked
from latent_actions.storage.tables import write_csv


def sweep(
    grid: str | Path,
    out: str | Path,
    *,
    seed: int | Sequence[int] = (),
    jobs: int | None = None,
    cpus: int | None = None,
    slurm: str | Sequence[str] | None = None,
    device: str = "auto",
    force: bool = False,
    dry_run: bool = False,
    progress: bool = False,
) -> list[table.Row]:
    """Do what `latent-actions sweep` does, whose flags these are, and return the rows of `table.csv`.

    With `progress`, print what the command prints. If a run fails, the others are finished and the tables written
    before an `InputError` is raised.
    """
    out = Path(out)
    options = slurm.split() if isinstance(slurm, str) else slurm
    resources = Resources(jobs=jobs, cpus=cpus, slurm=None if options is None else tuple(options))
    resources.require_fit_for_logs(out)
    say: Callable[[str], None] = partial(print, flush=True) if progress else lambda _: None
    read = read_grid(Path(grid), np.ravel(seed).tolist())
    cells, labels = read.cells, table.label_columns(read.cells)
    with error_context(f"{grid}, [plot]"):
        wanted = plot.Plot.of(read.plot, labels, read.command.figures)
    check(cells, str(grid))
    SweepFolder.open_or_new(out, read.command)  # Not even a lock is put in a folder that is not ours.
    with nullcontext() if dry_run else locked(out):
        folder = SweepFolder.open_or_new(out, read.command)
        named = list(zip(folder.place(cells), cells, strict=True))
        left = {name: cell for name, cell in named if folder.finished(name, cell) is None}
        total, failures = len(dict(named)), {}
        say(f"{total - len(left)} of {total} runs are finished.")
        if dry_run:
            for name in left:
                say(f"to do: {folder.run_path(name)}")
        else:
            folder.save()
            failures = _train(folder, left, resources, device, force, say) if left else {}

        runs = [table.run_row(cell, folder, name, failures.get(name)) for name, cell in named]
        rows = table.aggregated(runs, labels, read.command.figures)
        if progress:
            table.print_table(rows, labels, read.command.figures)
        for outcome in failures.values():
            say(f"failed: {outcome.name}\n  {outcome.failure}\n  The log is {outcome.log}")
        if dry_run:
            return rows
        write_csv(out / TABLE, [*labels, *table.table_columns(read.command)], rows)
        write_csv(out / RUN_ROWS, [*labels, "seed", *table.run_columns(read.command)], runs)
        drawn = plot.write(out, wanted, rows, labels)
    say(f"The table is {out / TABLE}, and {out / RUN_ROWS} has a row for each run.")
    if drawn:
        say(f"The figure is {drawn}.")
    say(f"For a page about them, run `{command_line('report', out)}`.")
    if unfinished := {run["run"] for run in runs if run["status"] != "finished"}:
        raise InputError(
            f"{len(unfinished)} of {total} runs did not finish (see {out / RUN_ROWS}); "
            "the same command tries those again."
        )
    return rows


def _train(
    folder: SweepFolder, cells: dict[str, Cell], resources: Resources, device: str, force: bool, say: Callable
) -> dict[str, runner.Outcome]:
    """Returns the failures."""
    jobs = {
        name: partial(_job, cell.command, cell.settings, folder.run_path(name).absolute(), device, force)
        for name, cell in cells.items()
    }
    logs, failures = folder.path / LOGS, {}
    where = "on Slurm" if resources.slurm is not None else f"here, {min(len(jobs), resources.local_jobs())} at a time"
    say(f"Running {len(jobs)} {where}, {resources.threads()} thread(s) each; see {logs}.")
    with closing(runner.run_jobs(jobs, logs, resources)) as outcomes:
        for count, outcome in enumerate(outcomes, 1):
            if outcome.failure:
                failures[outcome.name] = outcome
            elif not outcome.adopted:  # That one may have read its inputs before they changed.
                folder.accept_inputs(outcome.name, cells[outcome.name])
            news = f"failed. {outcome.failure}" if outcome.failure else "finished."
            say(f"[{count}/{len(jobs)}] {outcome.name} {news}")
    return failures


def _job(command: Command, settings: Any, out: Path, device: str, force: bool) -> None:
    keep_freed_memory()
    command.run(settings, out, device, force)
