import shlex
import shutil

import pytest

from latent_actions.scripts.main import main
from tests.toy import shrink, toy_sizes  # noqa: F401


@pytest.fixture(scope="session")
def brief():
    """Options that make `train` quick. An option that is repeated after them wins."""
    return "--restarts 1 --n-codes 4 --action-steps 5 --policy-steps 5 --episodes 2 --finetune-steps 0 --device cpu"


@pytest.fixture(scope="session")
def training(brief):
    """The command, but for its --out, that made `run`."""
    return f"train --env LatentActions/PointMass-v0 --steps 160 --explore-steps 32 {brief} --finetune-steps 1"


@pytest.fixture(scope="session")
def finished_run(training, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "run"
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch.setattr)
        assert main([*shlex.split(training), "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def run(finished_run, tmp_path):
    """A run with every stage finished, as the folder `run` where `command` works."""
    return shutil.copytree(finished_run, tmp_path / "run")
