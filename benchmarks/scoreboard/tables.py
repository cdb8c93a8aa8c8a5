"""The scoreboard's tables in the manual and the README."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.manual import PAGE, README, provenance, table
from benchmarks.scoreboard import demonstrations, finetuning, pixels
from benchmarks.scoreboard.cells import Cell, cells_of, formatted, mean_return
from benchmarks.scoreboard.entries import CLONING, FULL, IDM, OURS, PAPER, ROUTE_LABELS, ROUTE_TASKS, Entry
from benchmarks.tasks import GROUPS, TASKS

METHODS = ["ours", "IDM", "cloning, all labels"]
Cells = Mapping[Entry, Cell]


def pages(rows: Mapping[str, Row]) -> dict[Path, dict[str, str]]:
    """For each page, its tables by their markers. A task is listed once the default has been run on it."""
    cells, in_order = cells_of(rows), sorted(FULL, key=lambda row: GROUPS.index(TASKS[row[0]].group))
    listed = [entry for task, labels in in_order if cells[entry := Entry(task, OURS, labels)]]
    results = {
        "provenance": provenance(rows),
        "returns": _returns(cells, listed),
        "Procgen": pixels.procgen(cells),
        "pixels": pixels.others(cells),
        "scaling": pixels.scaling(cells),
        "routes": _routes(cells),
    }
    results |= {
        "imitation": finetuning.imitation(cells),
        "verdict": finetuning.verdict(cells),
        "rewards": finetuning.rewards(cells),
        "people": demonstrations.people(cells),
        "mixed": demonstrations.mixed(cells),
        "reused": demonstrations.reused(cells),
    }
    return {PAGE: results, README: {"few episodes": finetuning.headline(cells)}}


def _beside_baselines(cells: Cells, entry: Entry) -> list[Cell]:
    return [cells[entry], cells[Entry(entry.task, IDM, entry.labels)], cells[Entry(entry.task, CLONING, None)]]


def _returns(cells: Cells, listed: list[Entry]) -> str:
    def line(entry: Entry) -> list[object]:
        ours, idm, cloning = _beside_baselines(cells, entry)
        returns = [ours.normalised_return(), *(cell.normalised_return(interval=False) for cell in (idm, cloning))]
        costs = [ours.figure("cpu seconds", ".0f"), ours.figure("gigabytes", ".1f")]
        return [entry.task, entry.labels or "none", *returns, ours.action_score(), cloning.action_score(), *costs]

    played = [_beside_baselines(cells, entry) for entry in listed if TASKS[entry.task].env]
    means = (formatted(mean_return(row[column] for row in played)) for column in range(len(METHODS)))
    headings = ["task", "labels", *METHODS, "accuracy", "state only", "seconds", "GB"]
    return table(headings, [*map(line, listed), ["mean", "", *means, *[""] * 4]])


def _routes(cells: Cells) -> str:
    def row(task: str, method: str) -> list[Cell]:
        return [cells[Entry(task, method, labels)] for labels in ROUTE_LABELS]

    titles = {OURS: "default", PAPER: "the paper's"}
    lines = [
        [task, title, *(cell.normalised_return(interval=False) for cell in row(task, method))]
        for task in ROUTE_TASKS
        for method, title in titles.items()
    ]
    for method, title in titles.items():
        columns = zip(*(row(task, method) for task in ROUTE_TASKS), strict=True)
        lines.append(["mean", title, *(formatted(mean_return(column)) for column in columns)])
    return table(["task", "route", *(f"{labels} labels" for labels in ROUTE_LABELS)], lines)
