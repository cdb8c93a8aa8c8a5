"""The commands on several ranks."""

import os
import shlex
import signal
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
from torch.distributed import run

from latent_actions import EBVAE
from latent_actions.envs import collect
from latent_actions.scripts import main as program
from tests import toy
from tests.scripts import victim
from tests.training.launcher import LOOPBACK, launch, printed, status

pytestmark = pytest.mark.filterwarnings("default::UserWarning")


def run_command(rank, line, killed_at=None):
    toy.shrink()
    if killed_at:
        victim.at_update(killed_at if rank else -1, [signal.SIGKILL], 0)
    return program.main(shlex.split(line))


def test_train_resumes_after_a_rank_is_killed_and_the_first_does_the_rest(training, command):
    line = f"{training} --action-steps 20 --finetune-steps 0 --out run"
    # Amid the drift's five steps. Between two phases, only the time-out would notice.
    assert launch(run_command, line, 3) == [1, -signal.SIGKILL]
    assert "error: Another rank has ended" in printed() and "Traceback" not in printed()
    assert list(Path("run/unfinished").glob("actions-*"))
    assert launch(run_command, line) == [0, 0], printed()
    assert not Path("printed-1").read_text()
    assert "Finished stages in run: data, actions, decoder." in printed()
    assert Path("run/agent.zip").exists() and not Path("run/unfinished").exists()

    assert launch(run_command, f"{line} --seed 1") == [1, 1]
    assert "holds a different run" in printed() and "rank 1: error: Rank 0 has ended" in printed()


def torchrun(node, line):
    toy.shrink()
    os.environ.update(LOOPBACK, CUDA_VISIBLE_DEVICES="")  # CUDA does not survive a fork.
    sys.stdout = sys.stderr = Path(f"printed-{node}").open("w", buffering=1)  # noqa: SIM115
    run.main(shlex.split(line))


def test_two_torchrun_nodes_train_the_encoder_that_one_process_does(command):
    data = collect("LatentActions/PointMass-v0", 500, environments=range(4))
    data.save("data")
    line = "train-encoder --data data --latent-dim 2 --steps 12 --width 8 --device cpu"
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        meeting = f"--nnodes 2 --master-addr 127.0.0.1 --master-port {free.getsockname()[1]}"
    # The workers are forked too, so that no process imports torch again.
    meeting += " --start-method fork --run-path"
    lines = [f"{meeting} --node-rank {node} {shlex.quote(program.__file__)} {line} --out two" for node in range(2)]
    nodes = [victim.PROCESSES.Process(target=torchrun, args=each) for each in enumerate(lines)]
    for node in nodes:
        node.start()
    try:
        assert [status(node) for node in nodes] == [0, 0], printed()
    finally:
        for node in nodes:
            node.terminate()
    assert printed().count("2-dimensional codes") == 1
    command(f"{line} --out one")
    codes = [EBVAE.load(out).encode(data.episodes[0].observations) for out in ("one", "two")]
    np.testing.assert_allclose(*codes, atol=2e-3, rtol=2e-3)
