"""Ranks on this machine, set up as torchrun sets them up but forked, so that torch is not imported for each."""

import atexit
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

from torch import distributed

from tests.scripts.victim import PROCESSES

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
PATIENCE = 120


def new_store():
    return distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)


@contextmanager
def started(function, *arguments, size=2, store=None):
    """Each rank calls `function(rank, *arguments)` in the working folder, and prints to `printed-RANK`."""
    store = store or new_store()
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": store.port,
        "TORCHELASTIC_USE_AGENT_STORE": True,
        "TORCHELASTIC_RESTART_COUNT": "0",
        **LOOPBACK,
    }
    places = [shared | {"WORLD_SIZE": size, "RANK": rank, "LOCAL_RANK": rank} for rank in range(size)]
    processes = [PROCESSES.Process(target=_run, args=(place, function, arguments), daemon=True) for place in places]
    for process in processes:
        process.start()
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.join()


def launch(function, *arguments, **options):
    """The ranks' exit statuses."""
    with started(function, *arguments, **options) as processes:
        return [status(process) for process in processes]


def status(process):
    process.join(PATIENCE)
    return process.exitcode


def printed():
    return "".join(file.read_text() for file in sorted(Path().glob("printed-*")))


def _run(place, function, arguments):
    os.environ.update({name: str(value) for name, value in place.items()})
    sys.stdout = sys.stderr = Path(f"printed-{place['RANK']}").open("w", buffering=1)  # noqa: SIM115
    os.dup2(sys.stderr.fileno(), 2)  # What torch prints from C++.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    atexit._clear()
    try:
        sys.exit(function(place["RANK"], *arguments))
    finally:
        atexit._run_exitfuncs()  # multiprocessing would skip them.
