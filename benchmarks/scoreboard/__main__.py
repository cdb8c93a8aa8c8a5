"""python -m benchmarks.scoreboard"""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from benchmarks import harness, manual
from benchmarks.scoreboard import entries, measuring, pixels
from benchmarks.scoreboard.cells import cells_of
from benchmarks.scoreboard.comparison import comparison
from benchmarks.scoreboard.tables import pages
from benchmarks.tasks import published

NAME = "scoreboard"


def main() -> None:
    options = _parser().parse_args()
    if options.experts:
        os.environ[published.VARIABLE] = str(options.experts.resolve())
    failed = [] if options.compare else _run(options)
    rows = harness.load(options.results, NAME)
    if not options.compare:
        harness.show(pages(rows), rows, options)
        if options.write and (plot := pixels.plot(cells_of(rows))):
            manual.write_image(pixels.PLOT, plot)
    elif (before := harness.load(options.compare, NAME)) and rows:
        print(comparison(before, rows))
    else:
        sys.exit(f"error: {options.results if before else options.compare} holds no results of the scoreboard.")
    harness.exit_if_any(failed)


def _parser() -> argparse.ArgumentParser:
    parser, parts = harness.parser_for(NAME), list(entries.PARTS)
    parser.epilog = "A job is named TASK/METHOD/LABELS/SEED, such as LunarLander/ours/256/0."
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="all by default")
    parser.add_argument("--full", action="store_true", help="every task, and not only the quick ones")
    parser.add_argument("--seeds", type=int, default=1, help="how many, for the tasks without images")
    parser.add_argument("--experts", type=Path, help="a folder with the clones that tasks/published.py names")
    parser.add_argument("--compare", type=Path, metavar="BEFORE", help="run nothing, and set --results beside these")
    return parser


def _run(options: argparse.Namespace) -> list[str]:
    """Recording has processes of its own, so that it adds nothing to a run's peak memory."""
    cache, chosen = harness.CACHE, entries.chosen(options.parts, options.full, options.seeds)
    due = [chosen[name] for name in harness.due(NAME, chosen, options)]
    recorded = {entry.task for entry in due if measuring.is_given_data(entry)}
    preparing = {
        entry.task: partial(measuring.prepare, entry.task, cache, entry.task in recorded)
        for entry in due
        if not measuring.is_prepared(entry.task, cache, entry.task in recorded)
    }
    unavailable = [outcome.name for outcome in harness.outcomes(NAME, preparing, options) if outcome.failure]
    runs = cache / "runs" / (options.commit or harness.package_commit())
    jobs = {
        entry.name: partial(measuring.measure, entry, cache, runs, results=options.results)
        for entry in due
        if entry.task not in unavailable
    }
    return unavailable + harness.run(NAME, jobs, options)


if __name__ == "__main__":
    main()
