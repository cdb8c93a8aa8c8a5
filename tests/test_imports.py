import ast
import subprocess
import sys

import pytest

from latent_actions.scripts.main import COMMANDS

FORBIDDEN = {
    "latent_actions": ("latent_actions.envs", "latent_actions.agents", "latent_actions.scripts", "stable_baselines3"),
    "latent_actions/data": ("torch",),
    "envs": ("latent_actions.agents", "latent_actions.scripts", "stable_baselines3", "torch"),
    "agents": ("latent_actions.scripts",),
    "scripts": ("stable_baselines3",),
}
WITHOUT_TORCH = f"""
import contextlib, sys
from latent_actions.scripts.main import main

for arguments in [[], *([name] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main([*arguments, "--help"])
assert "numpy" not in sys.modules
assert main("collect --env LatentActions/Forage-v0 --steps 5 --out data".split()) == 0
assert "torch" not in sys.modules
"""


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_run_one_way(folder, checkout):
    root = (checkout / folder).resolve()
    files = [file for file in root.rglob("*.py") if file.resolve().is_relative_to(root)]
    # The folders' bare names exist only in the checkout.
    forbidden = tuple(f"{name}." for name in (*FORBIDDEN[folder], "envs", "agents", "scripts", "benchmarks"))
    assert files
    assert not [(file, name) for file in files for name in imports_of(file) if f"{name}.".startswith(forbidden)]


def test_help_loads_no_numpy_and_the_environments_no_torch(python, tmp_path):
    python("-c", WITHOUT_TORCH, cwd=tmp_path)


def test_a_command_runs_as_a_script_and_fails_without_a_traceback(checkout, tmp_path):
    line = [
        sys.executable,
        checkout / "scripts" / "collect.py",
        "--env",
        "Pendulum-v1",
        "--steps",
        "9",
        "--out",
        "data",
    ]
    result = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: The action space")
    assert "Traceback" not in result.stderr
