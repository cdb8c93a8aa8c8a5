"""OpenAI's package, in the Python 3.10 environment that `make procgen-venv` builds, against EnvPool in this one."""

import os
import subprocess
from importlib.util import find_spec

import numpy as np
import pytest

from latent_actions.envs.procgen.games import GAMES
from tests.envs.procgen_playthrough import playthrough

# The packages bring different builds of Qt, which round the edges of rotated sprites differently.
STRAY_PIXELS = {"bossfight": 8, "caveflyer": 8, "dodgeball": 40, "heist": 8}


@pytest.fixture(scope="module")
def python_3_10(checkout):
    if find_spec("procgen"):
        pytest.skip("this Python runs OpenAI's package itself, and EnvPool needs 3.11 or later")
    if not (checkout / ".venv-procgen" / "installed").exists():
        (pytest.fail if os.environ.get("REQUIRE_PROCGEN_VENV") else pytest.skip)("needs `make procgen-venv`")

    def run(*arguments):
        line = [checkout / ".venv-procgen" / "bin" / "python", *arguments]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        variables["PYTHONPATH"] = str(checkout)
        result = subprocess.run(line, capture_output=True, text=True, cwd=checkout, env=variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="module")
def original(python_3_10, tmp_path_factory):
    file = tmp_path_factory.mktemp("procgen") / "playthrough.npz"
    python_3_10("tests/envs/procgen_playthrough.py", file)
    with np.load(file) as arrays:
        yield arrays


@pytest.mark.parametrize("game", GAMES)
def test_one_seed_plays_the_same_on_both(game, original):
    found = playthrough(game)
    assert (str(original[f"{game} backend"]).split()[0], found["backend"].split()[0]) == ("procgen", "envpool")
    assert np.array_equal(found["levels"], original[f"{game} levels"]) and len(np.unique(found["levels"])) >= 8
    assert np.array_equal(found["outcomes"], original[f"{game} outcomes"])
    differing = (found["frames"] != original[f"{game} frames"]).any(-1).sum((-1, -2))
    assert differing.max() <= STRAY_PIXELS.get(game, 0) and np.median(differing) == 0


def test_resets_time_outs_and_recording_hold_on_openais_package(python_3_10):
    one_game = ("-k", "not every_game or dodgeball")  # It has all four difficulties; the others are compared above.
    report = python_3_10("-m", "pytest", "--noconftest", "-pno:cacheprovider", *one_game, "tests/envs/test_procgen.py")
    assert " passed" in report and "skipped" not in report
