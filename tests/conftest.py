"""Small recordings and trained models that the whole suite shares. Copy one before changing it."""

import copy
import gc
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tarfile import TarFile

import numpy as np
import pytest
import torch

from latent_actions import LAPO
from latent_actions.envs import collect
from latent_actions.runtime.memory import keep_freed_memory
from latent_actions.scripts.main import main
from latent_actions.training import Schedule

POINT_MASS, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"
SLOW_FIXTURES = {
    "models": {"cart_pole_model", "paper_model", "point_mass_model", "forage_model"},
    "run": {"finished_run"},
    "encoder": {"encoder"},
}
collect_ignore = ["data/test_minari.py"] if sys.version_info < (3, 11) else []  # Minari 0.5.4 needs 3.11.


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="the training seed of the tests marked `learning`")


def pytest_configure(config):
    config.addinivalue_line("markers", "learning: asserts how well a model learns, and must pass with any --seed")
    # A seed repeats a run only at a fixed thread count, and small models gain nothing from more.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    keep_freed_memory()


def pytest_runtest_setup(item):
    if "minari" in item.name and sys.version_info < (3, 11):
        pytest.skip("Minari 0.5.4 needs Python 3.11.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Each xdist worker builds its own fixtures, so a file stays whole, and files that share a slow one together."""
    if not config.pluginmanager.hasplugin("xdist"):
        return
    used = {}
    for item in items:
        used.setdefault(item.path, set()).update(item.fixturenames)
    for item in items:
        shared = (group for group, fixtures in SLOW_FIXTURES.items() if fixtures & used[item.path])
        item.add_marker(pytest.mark.xdist_group(next(shared, item.path.stem)))


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk through all that torch has imported.


@pytest.fixture(scope="session")
def training_seed(pytestconfig):
    """For every model and agent of which a test asserts how well it learns. The recordings stay the same."""
    return pytestconfig.getoption("--seed")


@pytest.fixture(scope="session")
def cart_pole():
    return collect("CartPole-v1", 3000)


@pytest.fixture(scope="session")
def point_mass():
    return collect(POINT_MASS, 5000)


@pytest.fixture(scope="session")
def forage():
    return collect(FORAGE, 1200)


@pytest.fixture(scope="session")
def cart_pole_model(cart_pole, training_seed):
    model = LAPO(seed=training_seed, device="cpu", restarts=1, n_codes=6, action_steps=200, policy_steps=200)
    return model.learn_actions(cart_pole).learn_decoder(cart_pole.keep_labels(64))


@pytest.fixture(scope="session")
def paper_model(cart_pole_model, cart_pole):
    """On the paper's route, with the same latent actions."""
    return copy.deepcopy(cart_pole_model).learn_decoder(cart_pole.keep_labels(32), head="code")


@pytest.fixture(scope="session")
def point_mass_model(point_mass, training_seed):
    model = LAPO(seed=training_seed, device="cpu", restarts=1, n_codes=8, action_steps=400, policy_steps=400)
    return model.learn_actions(point_mass).learn_decoder(point_mass.keep_labels(128))


@pytest.fixture(scope="session")
def forage_logs(tmp_path_factory):
    return tmp_path_factory.mktemp("forage_logs")


@pytest.fixture(scope="session")
def forage_model(forage, forage_logs, training_seed):
    """Its codes are the actions, and its policy is barely trained."""
    settings = {"dynamics": "sprite", "restarts": 1, "action_steps": 20, "policy_steps": 30, "batch_size": 8}
    model = LAPO(seed=training_seed, device="cpu", tensorboard_log=forage_logs, **settings)
    return model.learn_actions(forage).learn_decoder(forage.keep_labels(64))


@pytest.fixture(scope="session")
def barely_trained():
    """Takes data through stages 1 and 2 in a few steps, for tests in which quality does not matter."""

    def learn(data, **settings):
        brief = {"device": "cpu", "restarts": 1, "n_codes": 4, "action_steps": 10, "policy_steps": 10}
        return LAPO(**brief | settings).learn(data)

    return learn


@pytest.fixture
def barely_decoded(monkeypatch):
    """Cuts the training of a decoder network short, for which there is no setting."""
    monkeypatch.setattr("latent_actions.lapo.decoders.mlp.SCHEDULE", Schedule(2, 8, 5e-3))


@pytest.fixture
def no_report(monkeypatch):
    """Spares `train` a page that the test does not look at."""
    monkeypatch.setattr("latent_actions.agents.pipeline.write_report", lambda *_: None)


@pytest.fixture(scope="session")
def frames_of():
    """The observation that each transition starts from."""
    return lambda data: np.concatenate([episode.observations[:-1] for episode in data.episodes])


@pytest.fixture(scope="session")
def contents():
    """Every file under a folder, with its bytes."""
    return lambda folder: {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


@pytest.fixture(scope="session")
def logged_tags():
    """The scalar and image tags in a TensorBoard folder."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def read(folder):
        tags = EventAccumulator(str(folder)).Reload().Tags()
        return {*tags["scalars"], *tags["images"]}

    return read


@pytest.fixture(scope="session")
def python():
    """Runs a new interpreter, which must succeed, and returns what it printed."""

    def run(*arguments, **options):
        result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """Gives a new folder with the files of an archive."""

    def unpack(path):
        folder = tmp_path_factory.mktemp("unpacked")
        with TarFile.open(path) as archive:
            for member in archive:
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
        return folder

    return unpack


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a `latent-actions` command line in this process, from `tmp_path`, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, status=0):
        capsys.readouterr()
        try:
            found = main(shlex.split(line))
        except SystemExit as stop:
            found = stop.code
        outcome = Outcome(found, *capsys.readouterr())
        assert found == status, outcome
        return outcome

    return run
