"""`play`, `label --suggest` and `train --code-names`."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

from latent_actions import LAPO, ImaginedEnv, InputError, Trajectories
from latent_actions.data.readers.code_names import CodeNames
from latent_actions.lapo import playing

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def screenless(command, monkeypatch):
    """With CartPole's stored run as `run`."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    shutil.copytree(STORED / "run", "run")


def test_with_no_screen_play_writes_each_codes_rollout(screenless, command, contents, tmp_path):
    assert "no screen" in command("play run --steps 3").out
    with Image.open("run/play.gif") as film:
        film.seek(film.n_frames - 1)
        assert film.n_frames == 4 and film.width > 2 * 256
    Path("mine.gif").write_text("mine")
    before = contents(tmp_path)
    for options, words in (("--out mine.gif", "--force"), ("--codes 99", "not in use"), ("--out a.mp4", ".gif")):
        assert words in command(f"play run {options}", status=1).err
    assert contents(tmp_path) == before


def test_in_a_window_a_held_key_takes_its_code(screenless, command, monkeypatch):
    import pygame

    keys = [[(pygame.KEYDOWN, "1")], [], [(pygame.KEYUP, "1")], [(pygame.KEYDOWN, "0")], [(pygame.KEYDOWN, "\x1b")]]
    events = ([pygame.event.Event(kind, key=ord(key)) for kind, key in moment] for moment in keys)
    taken, step = [], ImaginedEnv.step
    monkeypatch.setitem(sys.modules, "matplotlib", None)  # Gymnasium would change its back end for all later tests.
    monkeypatch.setitem(ImaginedEnv.metadata, "render_fps", 1000)
    monkeypatch.setattr(pygame.event, "get", lambda: next(events))
    monkeypatch.setattr(playing, "why_no_window", lambda: None)
    monkeypatch.setattr(ImaginedEnv, "step", lambda env, action: taken.append(action) or step(env, action))
    assert "1 for code 1" in command("play run").out
    assert taken == [1, 1, 0]


@pytest.fixture
def unlabelled(command, brief, point_mass, no_report):
    """The command that has made `run` from recordings with no actions, and their true ones."""
    recorded = Trajectories(point_mass.episodes[:12])
    recorded.without_actions().save("data")
    command(line := f"train --data data {brief} --out run")
    return line, recorded


def test_suggestions_that_are_filled_in_are_read_back(unlabelled, command):
    line, recorded = unlabelled
    command("label run data --suggest 9 --out asked.csv")
    heading, *rows = csv.reader(Path("asked.csv").read_text().splitlines())
    assert heading == ["episode", "step", "action", "number"] and len(rows) == 9
    assert all(f"<b>{n}</b> episode {e}, step {s}<" in Path("asked.html").read_text("utf-8") for e, s, _, n in rows)
    filled = [f"{e},{s},{recorded.episodes[int(e)].actions[int(s)]},{n}" for e, s, _, n in rows[:-1]]
    Path("asked.csv").write_text("\n".join([",".join(heading), *filled, ",".join(rows[-1])]))
    known = Trajectories.load("data", labelled="asked.csv").labelled
    assert set(np.flatnonzero(known)) == set(LAPO.load("run").suggest(recorded, 8))
    assert "add --force" in command("label run data --suggest 9 --out asked.csv", status=1).err
    command(f"{line} --labelled asked.csv --force")
    assert json.loads(Path("run/metrics.json").read_text())["decoder"]["labels"] == 8


def test_naming_the_codes_makes_an_agent_of_the_run_that_they_belong_to(unlabelled, command, contents):
    line, recorded = unlabelled
    codes = LAPO.load("run").label(recorded)
    common = np.bincount(codes).argmax()
    command("report run")
    assert "code,action\n" in (page := Path("run/report.html").read_text("utf-8")) and f"\n{common},\n" in page
    Path("names.csv").write_text(f"code,action\n{common},Right\n")
    before, line = contents(Path("run")), f"{line} --code-names names.csv"
    for options, words in (("--seed 1 --force", "other codes"), ("--out new", "has none"), ("--labels 8", "by itself")):
        assert words in command(f"{line} {options}", status=1).err
    assert contents(Path("run")) == before
    command(f"{line} --action-names left stay right")
    assert set(LAPO.load("run").infer_actions(recorded)[codes == common]) == {2}
    assert "code_names" in command(f"{line} --action-names right left stay", status=1).err


@pytest.mark.parametrize(
    ("text", "space", "result"),
    [
        ("code,action\n0,Right\n1,left\n2,\n3, right \n4,?", None, {0: 1, 1: 0, 3: 1}),
        ("My codes\n\nName;Code\n4;code 1\n0;Code 0", spaces.Discrete(5), {0: 0, 1: 4}),
        ("0 up\n1 down", None, {0: 1, 1: 0}),
        ("0 up\n1 move left", None, "Line 2 has more cells"),
        ("code,action\n0,left\n1,2", None, "Line 3 has the action 2, and others have words"),
        ("code,action\n0,left", spaces.Discrete(2), "action_names"),
        ("code,action\n0,1\n0,2", None, "Lines 2 and 3"),
        ("code,action\n0,\n", None, "names no code"),
        ("episode,step,action\n0,0,1", None, "`code,action`"),
        ("code,action\n0,1", spaces.Box(-1, 1), "Discrete"),
    ],
)
def test_a_file_of_names_is_read_or_refused_with_its_line(text, space, result, tmp_path):
    (path := tmp_path / "names.csv").write_text(text)
    if isinstance(result, dict):
        assert CodeNames.read(path, space).actions == result
    else:
        with pytest.raises(InputError, match=result):
            CodeNames.read(path, space)
