"""The scoreboard's tables of whole default runs."""

from collections.abc import Mapping

from benchmarks.harness import Row, succeeded
from benchmarks.manual import table
from benchmarks.scoreboard.cells import Cell, formatted, mean_return, rounded
from benchmarks.scoreboard.entries import CLONING, FEW_EPISODES, GAIFO, ONE_EPISODE, RELABELLING, REWARDED, TUNED, Entry
from latent_actions.agents.runs.behaviour import ALIKE

POOR, GOOD = 0.5, 0.9
Cells = Mapping[Entry, Cell]


def headline(cells: Cells) -> str:
    def line(task: str) -> list[object]:
        ours, *_, cloning = _compared(cells, task)
        returns = (cell.normalised_return(interval=False) for cell in (ours, cloning))
        return [*task.split("-"), *returns, ours.figure("cpu seconds", ".0f")]

    columns = list(zip(*(_compared(cells, task) for task in FEW_EPISODES), strict=True))
    means = ["mean", "", *(formatted(mean_return(columns[index])) for index in (0, -1)), ""]
    return table(["task", "episodes", "ours", "cloning, all labels", "our seconds"], [*map(line, FEW_EPISODES), means])


def imitation(cells: Cells) -> str:
    def line(task: str) -> list[object]:
        ours, *others = _compared(cells, task)
        costs = [ours.figure("cpu seconds", ".0f"), ours.figure("gigabytes", ".1f")]
        baselines = (cell.normalised_return(interval=False) for cell in others)
        returns = [_start(ours), ours.normalised_return(), ours.seeds(), *baselines]
        return [task, *returns, ours.figure("success rate"), *costs, ours.figure("environment steps", ",.0f")]

    ours, *others = map(formatted, map(mean_return, zip(*(_compared(cells, t) for t in FEW_EPISODES), strict=True)))
    headings = ["task", "start", "ours", "by seed", "relabelling", "GAIfO", "cloning, all labels", "our success rate"]
    lines = [*map(line, FEW_EPISODES), ["mean", "", ours, "", *others, *[""] * 4], line(ONE_EPISODE)]
    return table([*headings, "seconds", "GB", "steps"], lines)


def verdict(cells: Cells) -> str:
    def line(title: str, tasks: list[str]) -> list[object]:
        rows = [row for task in tasks for row in cells[Entry(task, TUNED, 0)].rows if succeeded(row)]
        checks = [
            (like is not None and like < ALIKE, _scaled(row, value)) for row in rows for like, value in row["checks"]
        ]
        groups = [flag for flag, value in checks if value < POOR], [flag for flag, value in checks if value > GOOD]
        return [title, *(f"{sum(flags)} of {len(flags)}" for flags in groups)]

    tasks = [*FEW_EPISODES, ONE_EPISODE]
    headings = ["task", f"flagged, of those under {POOR}", f"flagged, of those over {GOOD}"]
    return table(headings, [*(line(task, [task]) for task in tasks), line("all", tasks)])


def rewards(cells: Cells) -> str:
    def line(task: str, labels: int) -> list[object]:
        cell = cells[Entry(task, TUNED, labels)]
        returns = [rounded(cell.mean("demonstrator")), cell.raw_return(), _start(cell), cell.normalised_return()]
        costs = [cell.figure("cpu seconds", ".0f"), cell.figure("environment steps", ",.0f")]
        return [task, labels or "none", *returns, cell.seeds(), *costs]

    headings = ["task", "labels", "demonstrator", "our return", "start", "ours", "by seed", "seconds", "steps"]
    return table(headings, (line(*row) for row in REWARDED))


def _compared(cells: Cells, task: str) -> list[Cell]:
    return [
        *(cells[Entry(task, method, 0)] for method in (TUNED, RELABELLING, GAIFO)),
        cells[Entry(task, CLONING, None)],
    ]


def _start(cell: Cell) -> str:
    """The normalised return of the decoded agent."""
    return Cell(tuple({"start": _scaled(row, row["start"])} for row in cell.rows if succeeded(row))).figure("start")


def _scaled(row: Row, value: float) -> float:
    return (value - row["random"]) / (row["demonstrator"] - row["random"])
