"""Short messages between ranks. A rank may keep the others waiting for any length of time, as long as it lives."""

import re
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from torch import distributed

from latent_actions.runtime.ranks import RankLost

SECONDS_TO_JOIN = 1800.0
SECONDS_BETWEEN_PULSES = 1.0
SECONDS_OF_LINGERING = 2.0


@contextmanager
def reaching_others() -> Iterator[None]:
    """torch reports a closed connection and a time-out alike, as a source path and a page of text."""
    try:
        yield
    except RankLost:
        raise
    except RuntimeError as error:
        cause = re.sub(r"^\[.*?\] ", "", " ".join(str(error).split())).partition(". ")[0][:160]
        raise RankLost(f"Another rank has ended or does not answer ({cause})") from error


class Board:
    """The n-th `read` of a rank's topic gives that rank's n-th `post` to it. Posting never waits.

    Attributes:
        store: A part of the launcher's store that no earlier attempt at the job has written to.
    """

    def __init__(self, store: distributed.Store, rank: int, size: int, timeout: float) -> None:
        self.rank, self.size, self.timeout = rank, size, timeout
        self.store = distributed.PrefixStore(_fresh_name(store, rank, size), store)
        self._posted: Counter[str] = Counter()
        self._read: Counter[tuple[str, int]] = Counter()
        self._leaving = threading.Event()
        self._pulse = threading.Thread(target=self._beat, daemon=True)
        self._pulse.start()

    def post(self, topic: str, message: str = "") -> None:
        self._posted[topic] += 1
        with reaching_others():
            self.store.set(f"{topic}/{self.rank}/{self._posted[topic]}", message)

    def read(self, topic: str, author: int) -> str:
        self._read[topic, author] += 1
        key, pulses, heard = f"{topic}/{author}/{self._read[topic, author]}", -1, time.monotonic()
        with reaching_others():
            for _ in _polling():
                # In this order, because an author may post and leave at once.
                gone = self.store.check([f"gone/{author}"])
                if self.store.check([key]):
                    break
                if gone:
                    raise RankLost(f"Rank {author} has ended")
                if (count := self.store.add(f"pulse/{author}", 0)) != pulses:
                    pulses, heard = count, time.monotonic()
                if time.monotonic() - heard > self.timeout:
                    raise RankLost(f"Rank {author} has been silent for {self.timeout:g} s")
            return self.store.get(key).decode()

    def leave(self) -> None:
        self._leaving.set()
        self._pulse.join(SECONDS_OF_LINGERING)
        with suppress(RuntimeError):
            self.store.set(f"gone/{self.rank}", "")
            if self.rank == 0:  # It may be the store's host, and the others have yet to read its last message.
                others = [f"gone/{other}" for other in range(1, self.size)]
                _within(SECONDS_OF_LINGERING, lambda: self.store.check(others))

    def _beat(self) -> None:
        with suppress(RuntimeError):
            while not self._leaving.wait(SECONDS_BETWEEN_PULSES):
                self.store.add(f"pulse/{self.rank}", 1)


def _fresh_name(store: distributed.Store, rank: int, size: int) -> str:
    """Agree on a new name. When torchrun restarts a job, its store still holds all that the dead ranks wrote."""
    own = uuid.uuid4().hex

    def all_answered() -> bool:
        for other in range(1, size):
            if store.check([f"asks/{other}"]):
                store.set(f"answer/{store.get(f'asks/{other}').decode()}", own)
        return store.add(f"answered/{own}", 0) == size - 1

    if rank:
        store.set(f"asks/{rank}", own)
    if not _within(SECONDS_TO_JOIN, (lambda: store.check([f"answer/{own}"])) if rank else all_answered):
        raise RankLost(f"Not all of the {size} ranks began to learn within {SECONDS_TO_JOIN:g} s")
    if rank == 0:
        return own
    name = store.get(f"answer/{own}").decode()
    store.add(f"answered/{name}", 1)
    return name


def _within(seconds: float, happened: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    for _ in _polling():
        if happened():
            return True
        if time.monotonic() > deadline:
            break
    return False


def _polling() -> Iterator[None]:
    """The store's own waiting is deaf to signals. Short waits stay short, and long ones cost no CPU."""
    pause = 0.001
    while True:
        yield
        time.sleep(pause)
        pause = min(1.5 * pause, 0.2)
