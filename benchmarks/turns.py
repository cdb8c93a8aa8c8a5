"""Programs that take turns on one core, so that a change in the machine's load falls on all alike. Linux only."""

import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Program:
    """Python's `arguments`, run in `folder`. It stops itself with SIGSTOP once its imports are done.

    Give more work longer turns, so that all end together.
    """

    arguments: Sequence[str]
    turn_seconds: float
    folder: Path = Path(__file__).parents[1]


def in_turns(programs: Sequence[Program]) -> list[int]:
    """Run them to their ends, and return the most private bytes (RssAnon) that each was seen to have."""
    peaks, processes = [0] * len(programs), []
    with ExitStack() as stack:
        for program in programs:
            process = stack.enter_context(subprocess.Popen([sys.executable, *program.arguments], cwd=program.folder))
            processes.append(process)
            stack.callback(process.kill)
            while process.poll() is None and "(stopped)" not in _status(process):
                time.sleep(POLL_SECONDS)
        while any(process.poll() is None for process in processes):
            for index, (process, program) in enumerate(zip(processes, programs, strict=True)):
                peaks[index] = max(peaks[index], _turn(process, program.turn_seconds))
    return peaks


def _turn(process: subprocess.Popen, seconds: float) -> int:
    peak, end = 0, time.monotonic() + seconds
    process.send_signal(signal.SIGCONT)
    while process.poll() is None and time.monotonic() < end:
        if found := re.search(r"RssAnon:\s*(\d+)", _status(process)):
            peak = max(peak, 1024 * int(found[1]))
        time.sleep(POLL_SECONDS)
    process.send_signal(signal.SIGSTOP)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak


def _status(process: subprocess.Popen) -> str:
    return Path(f"/proc/{process.pid}/status").read_text()
