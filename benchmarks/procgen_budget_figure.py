"""Draws docs/images/budget.png from the results of `benchmarks.procgen_budget`."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.harness import RESULTS

GAMES = ("bigfish", "starpilot")
OUT = Path(__file__).parents[1] / "docs" / "images" / "budget.png"

if __name__ == "__main__":
    results = json.loads((RESULTS / "procgen_budget.json").read_text())
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    for game, axis in zip(GAMES, figure.subplots(1, len(GAMES)), strict=True):
        rows = {int(key.split("/")[3]): row for key, row in results.items() if key.startswith(f"{game}/script/lapo/")}
        points = [
            (row["training_seconds"] / 60, row["mean"], row["interval"][1] - row["mean"]) for row in rows.values()
        ]
        axis.errorbar(*zip(*sorted(points), strict=True), marker="o", color="#1769aa", capsize=3)
        for budget, (minutes, mean, error) in zip(rows, points, strict=True):
            axis.annotate(f"{budget}", (minutes, mean - error), (0, -13), textcoords="offset points", ha="center")
        axis.set(
            title=f"{game}, by budget", xlabel="minutes of one core", ylabel="return on unseen levels", ylim=(0, 25)
        )
        axis.set_xlim(0, 1.2 * max(points)[0])
        axis.spines[["top", "right"]].set_visible(False)
    figure.savefig(OUT, dpi=100)
