"""Ctrl-C and SIGTERM as a request to stop, which a loop may put off until it has saved its work."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_received: list[int] = []
_deferred = ContextVar("deferred", default=False)


class Stopped(KeyboardInterrupt):
    """A signal asked the program to stop."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Raise `Stopped` on either signal. This holds for the whole process, so only programs call it."""
    main = threading.current_thread() is threading.main_thread()
    # A signal that the parent ignores, as shells do for background jobs, stays ignored.
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if main and signal.getsignal(n) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, _receive) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        _received.clear()


@contextmanager
def stop_deferred() -> Iterator[None]:
    """Put a stop off until the block ends. The block watches `stop_requested`, saves, and ends early."""
    token = _deferred.set(True)
    try:
        yield
    finally:
        _deferred.reset(token)
    if _received:
        raise Stopped(_received[0])


def stop_requested() -> bool:
    return bool(_received)


def _receive(number: int, frame: object) -> None:
    repeated = bool(_received)
    _received.append(number)
    # Ctrl-C again means "now". SIGTERM again does not: launchers send it to the process and also to its group.
    if number == signal.SIGINT if repeated else not _deferred.get():
        raise Stopped(number)
