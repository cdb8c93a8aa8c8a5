"""Builds and installs a copy of the checkout, offline, with the dependencies that are already installed."""

import os
import shutil
import subprocess
import zipfile

import pytest

LINKED = ("envs", "agents", "scripts")
PIP = ("-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir")
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation")
# An editable install would quietly supply any module that this one lacks.
RUN_INSTALLED = """
import runpy, sys

site = sys.argv.pop(1)
try:
    runpy.run_path(f"{site}/bin/latent-actions", run_name="__main__")
finally:
    ours = [module.__file__ for name, module in sys.modules.items() if name.startswith("latent_actions")]
    assert ours and all(file.startswith(site) for file in ours), ours
"""


@pytest.fixture(scope="module")
def source(checkout, tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")
    for folder in ("latent_actions", *LINKED):
        shutil.copytree(checkout / folder, copy / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(checkout / file, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, python, tmp_path_factory):
    """Built from a clone, as `pip install git+URL` builds it, so that what git ignores or mangles is missed."""
    folder, origin = tmp_path_factory.mktemp("wheel"), source
    # Inside a git hook these variables point at the real repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env["GIT_CONFIG_GLOBAL"] = os.devnull
    if shutil.which("git"):
        for words in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m Copy"):
            subprocess.run(["git", *words.split()], cwd=source, env=env, check=True, capture_output=True)
        origin = f"git+{source.as_uri()}"
    python(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, origin, env=env)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_under_one_name(wheel, source):
    expected = {"latent_actions/py.typed", "latent_actions/agents/reports/style.css"}
    expected |= {f"latent_actions/agents/sweeps/grids/{name}.toml" for name in ("stochasticity", "covariate-shift")}
    for folder in ("latent_actions", *LINKED):
        prefix = "" if folder == "latent_actions" else "latent_actions/"
        modules = (file for pattern in ("*.py", "*.pyi") for file in (source / folder).rglob(pattern))
        expected |= {prefix + file.relative_to(source).as_posix() for file in modules}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_a_checkout_whose_links_are_text_files_finds_its_own_folders(source, python, tmp_path):
    """That is how Git for Windows writes them."""
    clone = shutil.copytree(source, tmp_path / "clone", symlinks=True, ignore=shutil.ignore_patterns(".git"))
    for folder in LINKED:
        (clone / "latent_actions" / folder).unlink()
        (clone / "latent_actions" / folder).write_text(f"../{folder}")
    program = f"import importlib; [print(importlib.import_module('latent_actions.' + n).__file__) for n in {LINKED}]"
    found = python("-c", program, cwd=clone).splitlines()
    assert found == [str(clone / folder / "__init__.py") for folder in LINKED]


def test_an_install_runs_beside_a_projects_own_envs_and_agents(wheel, python, tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    python(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, wheel)
    for folder in LINKED:
        (project / folder).mkdir(parents=True)
        (project / folder / "__init__.py").touch()
    (project / "envs" / "mine.py").write_text("import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')")
    line = "train --env envs.mine:make --steps 200 --method bc-all --policy-steps 2 --finetune-steps 0 --episodes 1"
    env = os.environ | {"PYTHONPATH": str(site)}
    python("-c", RUN_INSTALLED, site, *line.split(), "--out", "out", cwd=project, env=env)
    assert (project / "out" / "agent.zip").exists()
