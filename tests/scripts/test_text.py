"""A user's text stays text in a table, a suggested command, a batch script and a terminal."""

import csv
import io
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from latent_actions.runtime.progress import progress_bar
from latent_actions.runtime.terminal import text_only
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
    hint = re.search(
        "See `(.*)`", command(f"{training} --labels 8 --finetune-steps 0 --force --out={shlex.quote(name)}").out
    )[1]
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


def test_control_characters_in_a_name_are_spelled_out(command):
    name = "a\x1b]0;b\x07\x9b\r"
    np.save("states.npy", np.arange(6.0).reshape(3, 2))
    lines = {f"convert states.npy --out '{name}'": 0, f"evaluate '{name}'": 1, f"evaluate a '--{name}'": 2}
    for line, status in lines.items():
        outcome = command(line, status)
        assert not re.search("[\x1b\x07\x9b\r]", printed := outcome.out + outcome.err)
        assert "a\\x1b]0;b" in printed


def test_a_progress_bar_moves_the_cursor_and_a_name_printed_meanwhile_does_not(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    monkeypatch.setattr(terminal, "isatty", lambda: True, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    with text_only(), progress_bar("work", 1, True) as advance:
        print("a\x1b[31mb", file=sys.stderr)
        advance(1)
    assert "\x1b[?25l" in terminal.getvalue() and "a\\x1b[31mb" in terminal.getvalue()


def test_a_terminal_in_a_windows_code_page_gets_every_line(tmp_path, monkeypatch):
    np.save(tmp_path / "states.npy", np.arange(6.0).reshape(3, 2))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["convert", "states.npy", "--out", "é録"]) == 0
    assert "-> é\\u9332" in sys.stdout.buffer.getvalue().decode("cp1252")


def test_a_closed_pipe_is_not_blamed_on_a_path(monkeypatch, capsys):
    reading, writing = os.pipe()
    os.close(reading)
    with io.TextIOWrapper(io.FileIO(writing, "w"), write_through=True) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert main(["train", "--help"]) == 1
    assert capsys.readouterr().err == "error: the program that read this output has closed the pipe.\n"
