"""The scoreboard's tables of whole default runs on images. A task is listed once it has been run."""

import io
from collections.abc import Mapping

import matplotlib as mpl
from matplotlib.figure import Figure
from scipy.stats import trim_mean

from benchmarks.harness import Row, succeeded
from benchmarks.manual import table
from benchmarks.scoreboard.cells import Cell, rounded
from benchmarks.scoreboard.entries import (
    BUDGETS,
    FROM_SCRATCH,
    LABELS,
    OTHER_PIXELS,
    OURS,
    SCALED_GAMES,
    TUNED,
    Entry,
)
from latent_actions.agents.sweeps.plot import PANEL, STYLE, UNDATED
from latent_actions.envs.procgen.games import GAMES

RETURNS, COSTS = ["random", "demonstrator", "decoded", "fine-tuned"], ["seconds", "GB"]
SCORE, PLOT = "Procgen score", "return-against-time.svg"
CURVES = {"ours": ((OURS, TUNED, *BUDGETS), LABELS), "PPO from scratch": (tuple(FROM_SCRATCH), None)}
Cells = Mapping[Entry, Cell]


def procgen(cells: Cells) -> str:
    """The interquartile mean needs every game. A failed run has the bottom of the benchmark's range."""
    found = {game: cell for game in GAMES if (cell := cells[Entry(game, TUNED, LABELS)])}
    lines = [
        [game, *_returns(cell), cell.figure(SCORE), cells[Entry(game, TUNED, 0)].figure(SCORE), *_costs(cell)]
        for game, cell in found.items()
    ]
    if len(found) == len(GAMES):
        mean = trim_mean([cell.mean(SCORE) or 0.0 for cell in found.values()], 0.25)
        lines.append(["interquartile mean", *[""] * len(RETURNS), f"{mean:.2f}", "", *[""] * len(COSTS)])
    return table(["game", *RETURNS, "score", "score with no labels", *COSTS], lines)


def others(cells: Cells) -> str:
    lines = (
        [task, labels or "none", *_returns(cell), cell.normalised_return(), *_costs(cell)]
        for task, labels in OTHER_PIXELS
        if (cell := cells[Entry(task, TUNED, labels)])
    )
    return table(["task", "labels", *RETURNS, "normalised", *COSTS], lines)


def scaling(cells: Cells) -> str:
    return f"![Return against processor time](images/{PLOT})" if _plotted(cells) else ""


def plot(cells: Cells) -> bytes | None:
    """Return against processor time, as SVG. Each point is a run of its own."""
    if not (games := _plotted(cells)):
        return None
    with mpl.rc_context(STYLE):
        figure = Figure((PANEL[0] * len(games), PANEL[1]), layout="constrained")
        for number, game in enumerate(games, 1):
            axes = figure.add_subplot(1, len(games), number, title=game, xlabel="minutes of one core", ylabel="return")
            for name, rows in _curves(cells, game).items():
                minutes, returns = [row["cpu seconds"] / 60 for row in rows], [row["return"] for row in rows]
                axes.errorbar(minutes, returns, [row["interval"] for row in rows], marker="o", ms=4, label=name)
            axes.axhline(
                cells[Entry(game, TUNED, LABELS)].mean("demonstrator"), c="grey", ls="--", label="demonstrator"
            )
            axes.set(xlim=(0, None), ylim=(0, None))
            axes.spines[["top", "right"]].set_visible(False)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
        figure.savefig(content := io.BytesIO(), format="svg", metadata=UNDATED["svg"])
    return content.getvalue()


def _curves(cells: Cells, game: str) -> dict[str, list[Row]]:
    return {
        name: [row for method in methods for row in cells[Entry(game, method, labels)].rows if succeeded(row)]
        for name, (methods, labels) in CURVES.items()
    }


def _plotted(cells: Cells) -> list[str]:
    return [game for game in SCALED_GAMES if cells[Entry(game, TUNED, LABELS)] and all(_curves(cells, game).values())]


def _returns(cell: Cell) -> list[str]:
    return [*(rounded(cell.mean(player)) for player in ("random", "demonstrator", "start")), cell.raw_return()]


def _costs(cell: Cell) -> list[str]:
    return [cell.figure("cpu seconds", ".0f"), cell.figure("gigabytes", ".1f")]
