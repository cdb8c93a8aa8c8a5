"""A sweep's results: a row for each run, and a table in which the seeds are aggregated."""

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from latent_actions.agents.evaluation.returns import Evaluation
from latent_actions.agents.evaluation.scorecard import interquartile_mean
from latent_actions.agents.sweeps.commands import Command
from latent_actions.agents.sweeps.folder import LOGS, RUNS, SweepFolder
from latent_actions.agents.sweeps.grid import VARIANT, Cell
from latent_actions.envs.procgen.games import game_of
from latent_actions.jobs.runner import Outcome, log_of

Row = dict[str, Any]
PRINTED = ("decoded", "finetuned", "normalised", "score")
"""The figures in the terminal. Where there are no returns, it has all the others."""


def run_columns(command: Command) -> list[str]:
    return ["status", *command.figures, *command.details, "run", "cause", "log"]


def table_columns(command: Command) -> list[str]:
    return ["runs", "finished", "failed", *(name + end for name in command.figures for end in ("", "_low", "_high"))]


def label_columns(cells: Sequence[Cell]) -> list[str]:
    """Without the seed."""
    names = dict.fromkeys(name for cell in cells for name in cell.labels if name != "seed")
    return sorted(names, key=lambda name: name != VARIANT)


def run_row(cell: Cell, folder: SweepFolder, name: str, failed: Outcome | None) -> Row:
    """Paths start from the sweep's folder. Only a finished run has figures."""
    row: Row = cell.labels | {"run": f"{RUNS}/{name}", "game": game_of(cell.settings.env)}
    if (log := log_of(name, folder.path / LOGS)).is_symlink():
        row["log"] = f"{LOGS}/{log.name}"
    if failed:
        return row | {"status": "failed", "cause": failed.failure}
    if (metrics := folder.finished(name, cell)) is None:
        return row | {"status": "unfinished"}
    found = cell.command.row(metrics)
    return (
        row | {"status": "finished"} | {key: found.get(key) for key in (*cell.command.figures, *cell.command.details)}
    )


def aggregated(runs: Sequence[Row], labels: Sequence[str], figures: Sequence[str]) -> list[Row]:
    """A row for each setting, with the mean of its seeds and their 95% Student interval. Then Procgen's aggregates."""
    table = []
    for group in _groups(runs, labels):
        row = _heading(group, labels)
        for name in figures:
            if values := tuple(run[name] for run in group if run.get(name) is not None):
                seeds = Evaluation(values, ())
                row |= _estimate(name, seeds.mean, seeds.interval if len(values) > 1 else None)
        table.append(row)
    others = [name for name in labels if name != "env"]
    for group in _groups([run for run in runs if run["game"]], others):
        games = _groups([run for run in group if run.get("score") is not None], ["game"])
        if len(games) > 1:
            score = _estimate("score", *interquartile_mean([[run["score"] for run in game] for game in games]))
            table.append(_heading(group, others) | {"env": f"IQM of {len(games)} games"} | score)
    return table


def print_table(rows: Sequence[Row], labels: Sequence[str], figures: Sequence[str]) -> None:
    def estimate(row: Row, name: str) -> str:
        if f"{name}_low" not in row:
            return f"{row[name]:.2f}" if name in row else ""
        value, low, high = (row[name + end] for end in ("", "_low", "_high"))
        lopsided = "score" in row and "decoded" not in row  # Only the aggregate of several games is.
        return f"{value:.2f} ({low:.2f} to {high:.2f})" if lopsided else f"{value:.2f} ± {high - value:.2f}"

    present = [name for name in figures if any(name in row for row in rows)]
    shown = [name for name in present if name in PRINTED] or present
    table = Table(*labels, box=box.SIMPLE_HEAD, caption="Means over seeds, with 95% intervals" if shown else None)
    for heading in ("runs", *shown):
        table.add_column(heading.replace("finetuned", "fine-tuned"), justify="right")
    for row in rows:
        runs = f"{row['finished']}/{row['runs']}" + (f", {row['failed']} failed" if row["failed"] else "")
        names = [(row[name] or "").removeprefix("LatentActions/") for name in labels]
        table.add_row(*names, runs, *(estimate(row, name) for name in shown))
    # A narrow terminal may wrap the lines, but no figure is cut short.
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)


def _groups(runs: Sequence[Row], names: Sequence[str]) -> list[list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for run in runs:
        groups.setdefault(tuple(run.get(name) for name in names), []).append(run)
    return list(groups.values())


def _heading(group: Sequence[Row], labels: Sequence[str]) -> Row:
    counts = {status: sum(run["status"] == status for run in group) for status in ("finished", "failed")}
    return {name: group[0].get(name) for name in labels} | {"runs": len(group)} | counts


def _estimate(name: str, value: float, interval: Sequence[float] | None) -> Row:
    return {name: value} | ({f"{name}_low": interval[0], f"{name}_high": interval[1]} if interval else {})
