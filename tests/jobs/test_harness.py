import sys

import pytest

from benchmarks import harness
from latent_actions.jobs.runner import Outcome


@pytest.fixture
def benchmark(tmp_path, monkeypatch):
    """Runs a toy benchmark in this process. `started` has the names of each call's jobs."""

    def run_here(jobs, logs, resources):
        run.started.append(list(jobs))
        for name, job in jobs.items():
            yield Outcome(name, logs, failure="No.") if name == "bad" else Outcome(name, logs, job())

    def run(jobs, *flags):
        monkeypatch.setattr(sys, "argv", ["benchmark", "--results", str(tmp_path), *flags])
        harness.main("toy", jobs, lambda rows: {"table": rows["good"]["device"]}, tmp_path / "page.md")

    run.started = []
    monkeypatch.setattr(harness, "run_jobs", run_here)
    monkeypatch.setattr(harness, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(harness, "keep_freed_memory", lambda: None)
    return run


def good(device):
    return {"device": device}


def test_a_benchmark_keeps_results_and_failures_and_runs_only_what_failed_again(benchmark, tmp_path):
    for _ in range(2):
        with pytest.raises(SystemExit, match="jobs failed, such as 'bad'"):
            benchmark({"bad": print, "good": good}, "--commit", "abc")
    assert benchmark.started == [["bad", "good"], ["bad"]]
    rows = harness.load(tmp_path, "toy")
    assert rows["good"].items() >= {"device": "cpu", "commit": "abc"}.items()
    assert rows["bad"] == {"failed": "No.", "commit": "abc"}


def test_tables_are_written_between_their_markers_and_only_from_a_clean_commit(benchmark, tmp_path):
    page, text = tmp_path / "page.md", "Top\n<!-- toy --><!-- /toy -->\n<!-- table -->old<!-- /table -->\nEnd\n"
    page.write_text(text)
    with pytest.raises(SystemExit, match="no commit holds"):
        benchmark({"good": good}, "--commit", "abc-modified", "--write")
    assert page.read_text() == text
    benchmark({"good": good}, "--commit", "abc", "--write", "--again")
    assert page.read_text().startswith("Top\n<!-- toy -->\n\nMeasured at commit abc, on: ")
    assert page.read_text().endswith("<!-- table -->\n\ncpu\n\n<!-- /table -->\nEnd\n")
    page.write_text("Top\n")
    with pytest.raises(SystemExit, match="has no place for a table"):
        benchmark({"good": good}, "--report", "--write")
