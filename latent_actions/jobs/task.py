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

import cloudpickle

from latent_actions.errors import InputError
from latent_actions.runtime.interrupts import Stopped, stopping_on_signals

SECONDS_TO_SAVE = 60.0
"""How long a job that was asked to stop may take over it."""
WORK, RESULT = "work.pkl", "result.pkl"


@dataclass(frozen=True)
class Failure:
    cause: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")


def run_local(folder: str, owner: int) -> None:
    """A local job's program. `owner` is the process that waits for its result."""
    threading.Thread(target=_stop_with_owner, args=(owner,), daemon=True).start()
    try:
        result = _attempt(Path(folder, WORK).read_bytes())
    except Stopped as stop:
        result = Failure(f"It was stopped by {signal.Signals(stop.number).name}.")
    Path(folder, RESULT).write_bytes(cloudpickle.dumps(result))
    os.killpg(0, signal.SIGKILL)  # No thread or process that the work started outlives it.


def _stop_with_owner(owner: int) -> None:
    """An owner that was killed, or lost its terminal, cannot stop its jobs."""
    while os.getppid() == owner:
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
        from submitit.core.utils import UncompletedJobError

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
                try:
                    requeue(warning, None)
                except UncompletedJobError as error:  # It has used up its requeues.
                    return Failure(str(error))
            # A result would end the wait for a job that Slurm may be about to start again.
            raise SystemExit(128 + stop.number) from None

    def checkpoint(self) -> Any:
        """submitit requeues only what has this method. The work finds its own checkpoints when it is called again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _attempt(work: bytes) -> Any:
    """`work` is unpickled this late so that its imports can be interrupted and can fail."""
    faulthandler.enable()
    logging.getLogger("submitit").setLevel(logging.WARNING)  # It would end a failure's log by announcing success.
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}")
    try:
        with stopping_on_signals():
            return pickle.loads(work)()
    except (Exception, SystemExit) as error:
        print(f"error: {error}" if isinstance(error, InputError) else traceback.format_exc())
        return Failure.of(error)
