"""Lists the figures that were measured on other code than the README's, with their commits."""

import json
from collections import Counter

from benchmarks.harness import RESULTS, Row, table


def results(name: str) -> dict[str, Row]:
    return json.loads((RESULTS / f"{name}.json").read_text())


def current() -> str:
    return results("outside")["Pong/noisy/ours"]["commit"]


def older() -> dict[str, list[Row]]:
    """By benchmark, for those that have any."""
    today, names = current(), sorted(path.stem for path in RESULTS.glob("*.json"))
    return {name: rows for name in names if (rows := [r for r in results(name).values() if r["commit"] != today])}


def report() -> str:
    def line(name: str, rows: list[Row]) -> list[str]:
        commits = ", ".join(commit for commit, _ in Counter(row["commit"] for row in rows).most_common())
        minutes = max(1, round(sum(row["seconds"] for row in rows) / 60))
        return [f"`{name}`", f"{len(rows)} of {len(results(name))}", commits, str(minutes)]

    return table(["benchmark", "older jobs", "commits", "core-minutes"], (line(*item) for item in older().items()))


if __name__ == "__main__":
    print(report())
