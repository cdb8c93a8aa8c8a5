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
    folder = tmp_path_factory.mktemp("wheel")
    python(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(source, monkeypatch):
    if shutil.which("git") is None:
        pytest.skip("needs git")
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)  # Inside a git hook these point at the real repository.
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for words in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m Copy"):
        subprocess.run(["git", *words.split()], cwd=source, check=True, capture_output=True)
    return f"git+{source.as_uri()}"


def test_the_wheel_holds_every_module_under_one_name(wheel, source):
    expected = {"latent_actions/py.typed", "latent_actions/agents/reports/style.css"}
    for folder in ("latent_actions", *LINKED):
        prefix = "" if folder == "latent_actions" else "latent_actions/"
        expected |= {prefix + file.relative_to(source).as_posix() for file in (source / folder).rglob("*.py")}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize(
    ("origin", "line", "product"),
    [
        ("wheel", "train --method bc-all --policy-steps 2 --finetune-steps 0 --episodes 1", "agent.zip"),
        ("git_url", "collect", "manifest.json"),
    ],
    ids=["wheel", "git"],
)
def test_an_install_runs_beside_a_projects_own_envs_and_agents(origin, line, product, request, python, tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    python(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, request.getfixturevalue(origin))
    for folder in LINKED:
        (project / folder).mkdir(parents=True)
        (project / folder / "__init__.py").touch()
    (project / "envs" / "mine.py").write_text("import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')")
    line += " --env envs.mine:make --steps 200 --out out"
    python("-c", RUN_INSTALLED, site, *line.split(), cwd=project, env=os.environ | {"PYTHONPATH": str(site)})
    assert (project / "out" / product).exists()
