"""Each figure in the manual's tables is the one that a benchmark's committed results give for its row and column."""

import io
import re
import runpy
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import pytest

from benchmarks import commits
from benchmarks.harness import MIXED, RESULTS

ROOT = Path(__file__).parents[1]
EXCERPTED = ("encoders",)
PRIORS = {"EB-VAE": "ebvae", "iVAE": "ivae", "VAE": "vae"}
pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules")


def tables(text):
    """Each table as a list of rows, of which the first holds the headings."""
    return [
        [[cell.strip() for cell in line[1:-1].split("|")] for line in block.splitlines() if "---" not in line]
        for block in re.findall(r"(?:^\|.*\|$\n?)+", text, re.MULTILINE)
    ]


def cells(table):
    (_, *columns), *rows = table
    return {(title, column): cell for title, *row in rows for column, cell in zip(columns, row, strict=True)}


def measured(page):
    """The page's tables of measurements, which are those with a cell that is a number with decimals."""
    found = tables((ROOT / page).read_text(encoding="utf-8"))
    return [cells(table) for table in found if any(re.fullmatch(r"-?\d+\.\d\d+", c) for row in table for c in row)]


@cache
def printed(name):
    with patch("sys.argv", [name, "--report"]), redirect_stdout(io.StringIO()) as out:
        runpy.run_module(f"benchmarks.{name}", run_name="__main__")
    return tables(out.getvalue())


@pytest.mark.parametrize("name", sorted({path.stem for path in RESULTS.glob("*.json")} - {*EXCERPTED} | {"commits"}))
def test_the_manual_has_every_table_that_a_benchmark_prints(name):
    manual = [table for page in (ROOT / "docs").glob("*.md") for table in tables(page.read_text(encoding="utf-8"))]
    assert printed(name)
    for table in printed(name):
        nearest = max(manual, key=lambda other: sum(row in other for row in table))
        assert nearest == table


def test_the_readme_quotes_the_results_on_other_peoples_environments():
    (reading, returns), (quoted,) = map(cells, printed("outside")[:2]), measured("README.md")
    columns = {
        "accuracy: ours": (reading, "ours, 256 labels"),
        "IDM, same labels": (reading, "plain IDM, 256 labels"),
        "IDM, all labels": (reading, "plain IDM, all labels"),
        "return: ours": (returns, "ours, 256 labels"),
        "cloning, all labels": (returns, "cloning, all labels"),
    }
    tasks = {task for task, _ in reading}
    assert quoted == {
        (task, title): source.get((task, column), "–") for task in tasks for title, (source, column) in columns.items()
    }


def test_the_readme_quotes_only_jobs_that_make_figures_ran_together():
    only = re.search(r"--only '(.*)'", (ROOT / "Makefile").read_text())[1].replace("$$", "$")
    jobs = {job: row for job, row in commits.results("outside").items() if re.search(only, job)}
    assert {row["commit"] for row in jobs.values()} == {commits.current()}
    assert "modified" not in commits.current()
    assert {task.rstrip("†") for task, _ in measured("README.md")[0]} <= {job.partition("/")[0] for job in jobs}


@pytest.mark.parametrize("page", sorted((ROOT / "docs").glob("*.md")), ids=lambda page: page.stem)
def test_no_figure_mixes_commits_and_older_ones_say_so(page):
    text = page.read_text(encoding="utf-8")
    assert not [row for table in tables(text) for row in table if MIXED in row]
    if set(re.findall(r"`python -m benchmarks\.(\w+)", text)) & set(commits.older()):
        assert "older-figures.md" in page.name + text


def encoder_scores():
    """What `benchmarks.encoders` prints, as the manual words it, and two columns that only its results hold."""
    scores = cells(printed("encoders")[0])
    for job, result in commits.results("encoders").items():
        scores[job, "likelihood, 16 draws"] = scores[job, "likelihood"]
        if float(scores[job, "unaligned R²"]) < 0:
            scores[job, "unaligned R²"] = "below 0"
        if "parameters" in result:
            scores[job, "parameters"] = f"{max(result['parameters']):,}"
        if "spread" in result:
            scores[job, "deviation of anchor 0's codes"] = f"{mean(result['spread']):.2f}"
    return scores


def test_the_encoders_page_quotes_its_benchmarks():
    *_, mixtures, non_gaussian, images, counts, anchors = measured("docs/encoder-benchmarks.md")
    scores = encoder_scores()

    def check(quoted, jobs):
        assert quoted == {(row, column): scores[jobs[row], column] for row, column in quoted}

    def of(group, priors=PRIORS):
        return {title: f"{group}/{prior}" for title, prior in priors.items()}

    priors = PRIORS | {"EB-VAE, true anchors": "true anchors"}
    check(mixtures, {f"d = {d}, {title}": job for d in (2, 5, 10) for title, job in of(f"size {d}", priors).items()})
    check(non_gaussian, of("non-Gaussian", PRIORS | {"EB-VAE, two flow layers": "flow"}))
    check(images, of("images"))
    assert counts == {(row, n): scores[f"environments {n}/{PRIORS[row]}", "agreement"] for row, n in counts}
    kinds = {
        "estimated anchors": "environments 4/ebvae",
        "canonical anchors": "anchors/canonical",
        "anchors from metadata": "anchors/metadata",
        "estimated anchors, one direction barely shifted": "anchors/one weak direction",
        "true anchors": "anchors/true",
        "true anchors, printed prior step": "anchors/true, printed step",
    }
    check(anchors, kinds)
