"""What happens inside a job's own process."""

import faulthandler
import logging
import os
import pickle
import signal
import threading
import time
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from latent_actions.errors import InputError
from latent_actions.runtime.interrupts import Stopped, stopping_on_signals

SECONDS_TO_SAVE = 60.0
"""How long a job that was asked to stop may take over it."""


@dataclass(frozen=True)
class Failure:
    cause: str


@dataclass(frozen=True)
class LocalTask:
    """A job that leads a process group, so that whatever it starts can be ended with it.

    Attributes:
        work: The pickled callable. It is loaded late, so that its imports can be interrupted and can fail.
        owner: The process that waits for the result.
        group_file: Where to leave the group's id.
    """

    work: bytes
    owner: int
    group_file: Path

    def __call__(self) -> Any:
        os.setsid()
        self.group_file.write_text(str(os.getpid()))
        threading.Thread(target=self._stop_with_owner, daemon=True).start()
        try:
            return _attempt(self.work)
        except Stopped as stop:
            return Failure(f"It was stopped by {signal.Signals(stop.number).name}.")
        finally:
            if not _alive(self.owner):
                os.killpg(0, signal.SIGKILL)

    def _stop_with_owner(self) -> None:
        """An owner that was killed, or lost its terminal, cannot stop its jobs."""
        while _alive(self.owner):
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SECONDS_TO_SAVE)
        os.killpg(0, signal.SIGKILL)


@dataclass(frozen=True)
class SlurmTask:
    """A job that saves its work before it goes back into the queue."""

    work: bytes
    requeue: bool

    def __call__(self) -> Any:
        import submitit

        # Slurm sends this shortly before the time limit. submitit's handler would exit in the middle of a step.
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        warned: list[int] = []

        def stop_first(number: int, frame: object) -> None:
            warned.append(number)
            signal.raise_signal(signal.SIGTERM)

        requeue = signal.signal(warning, stop_first)
        try:
            return _attempt(self.work)
        except Stopped as stop:
            if warned and not self.requeue:
                return Failure("It ran out of time or was pre-empted, and may not be requeued.")
            if warned and callable(requeue):
                requeue(warning, None)
            # A result would end the wait for a job that Slurm may be about to start again.
            raise SystemExit(128 + stop.number) from None

    def checkpoint(self) -> Any:
        """submitit requeues only what has this method. The work finds its own checkpoints when it is called again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _attempt(work: bytes) -> Any:
    faulthandler.enable()
    logging.getLogger("submitit").setLevel(logging.WARNING)  # It would end a failure's log by announcing success.
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}")
    try:
        with stopping_on_signals():
            return pickle.loads(work)()
    except InputError as error:
        print(f"error: {error}")
        return Failure(str(error))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return Failure(f"{type(error).__name__}: {error}")


def _alive(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return True
