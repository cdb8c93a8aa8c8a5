"""A user's text stays text in a table, a suggested command, a batch script and a terminal."""

import csv
import io
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from latent_actions.scripts.main import main
from latent_actions.storage.tables import write_csv


def test_no_cell_of_a_table_is_a_formula_and_numbers_stay_numbers(tmp_path):
    formulas, plain = ["=1+1", "@SUM(1)", "+A1", "-1+1", "\t=1", "\r=1", "'=1"], ["-3", "-1.5e-05", "a=b", "a\rb"]
    write_csv(tmp_path / "table.csv", ["=name", "x"], [{"=name": text, "x": -0.5} for text in formulas + plain])
    with (tmp_path / "table.csv").open(newline="") as file:
        heading, *rows = csv.reader(file)
    assert heading == ["'=name", "x"]
    assert rows == [[text, "-0.5"] for text in [*(f"'{text}" for text in formulas), *plain]]


@pytest.mark.parametrize("name", ["my run; $x", "-run"])
def test_a_suggested_command_names_the_run(name, run, training, command, no_report):
    run.rename(name)
    hint = re.search("See `(.*)`", command(f"{training} --out={shlex.quote(name)}").out)[1]
    program, action, path = shlex.split(hint)
    assert (program, action, Path(path)) == ("latent-actions", "diagnose", Path(name)) and not path.startswith("-")


@pytest.mark.parametrize(
    ("out", "option", "cause"),
    [
        ("a\n#SBATCH --exclusive", "mem=1G", "the end of a line"),
        ("a%j", "mem=1G", "a placeholder"),
        ("out", "comment=a\rb", "--slurm has"),
    ],
)
def test_nothing_splits_an_sbatch_line(out, option, cause, command, tmp_path):
    Path("grid.toml").write_text('env = "CartPole-v1"')
    assert cause in command(shlex.join(["sweep", "grid.toml", "--out", out, "--slurm", option]), status=1).err
    assert [file.name for file in tmp_path.iterdir()] == ["grid.toml"]


def test_a_terminal_in_a_windows_code_page_gets_every_line(tmp_path, monkeypatch):
    np.save(tmp_path / "states.npy", np.arange(6.0).reshape(3, 2))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["convert", "states.npy", "--out", "é録"]) == 0
    assert "-> é\\u9332" in sys.stdout.buffer.getvalue().decode("cp1252")
