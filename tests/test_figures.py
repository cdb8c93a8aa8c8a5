"""The manual's tables are those that the benchmarks' committed results give."""

import runpy
import sys

import pytest

from benchmarks import harness, manual

NAMES = sorted(path.stem for path in harness.RESULTS.glob("*.json"))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_writing_the_tables_would_change_no_page(name, monkeypatch):
    """`--write` also refuses a row of uncommitted code."""
    pages, images = {}, {}
    monkeypatch.setattr(manual, "write_image", images.__setitem__)
    monkeypatch.setattr(manual, "write", pages.update)
    monkeypatch.setattr(sys, "argv", [name, "--report", "--write"])
    runpy.run_module(f"benchmarks.{name}", run_name="__main__")
    assert pages and all((manual.DOCS / "images" / image).is_file() for image in images)
    for page, tables in pages.items():
        assert manual.filled(page, tables) == page.read_text(encoding="utf-8")
