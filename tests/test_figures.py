"""The manual's tables are those that the benchmarks print from their committed results."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NAMES = sorted(path.stem for path in (ROOT / "benchmarks" / "results").glob("*.json"))
ENCODERS = ("encoders", "encoder_swap", "encoder_levels")
pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules")


def rows(text):
    return [re.sub(r"\s*\|\s*", "|", line) for line in text.splitlines() if line.startswith("|") and "---" not in line]


def figures(lines, decimals):
    return set(re.findall(rf"-?\d+\.\d{{{decimals}}}\b", " ".join(lines)))


def rows_of(page):
    return rows((ROOT / page).read_text(encoding="utf-8"))


@pytest.fixture
def printed(monkeypatch, capsys):
    def report(name):
        monkeypatch.syspath_prepend(ROOT)
        monkeypatch.setattr(sys, "argv", [name, "--report"])
        runpy.run_module(f"benchmarks.{name}", run_name="__main__")
        return rows(capsys.readouterr().out)

    return report


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ENCODERS])
def test_the_manual_has_every_row_that_a_benchmark_prints(name, printed):
    manual, expected = {row for page in (ROOT / "docs").glob("*.md") for row in rows_of(page)}, printed(name)
    assert expected
    assert [row for row in expected if row not in manual] == []


@pytest.mark.parametrize(
    ("page", "names", "decimals"),
    [("docs/encoders.md", ENCODERS, 3), ("README.md", ("end_to_end", "procgen_agents"), 2)],
)
def test_an_excerpt_has_no_figure_of_its_own(page, names, decimals, printed):
    quoted = figures(rows_of(page), decimals)
    assert quoted
    assert quoted - figures([row for name in names for row in printed(name)], decimals) == set()
