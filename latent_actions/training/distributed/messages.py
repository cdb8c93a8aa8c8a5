"""Short messages between ranks, which are waited for as long as their sender lives.

They go through the launcher's key-value store. A collective would not do: with a time-out it gives up on a rank that
is busy with PPO, without one it waits for ever for a lost node, and either way it is deaf to signals.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from math import inf

from torch import distributed

from latent_actions.runtime.ranks import RankLost, rank, reaching_other_ranks, world_size

SECONDS_TO_JOIN = 1800.0
SECONDS_BETWEEN_HEARTBEATS = 1.0
SECONDS_OF_LINGERING = 2.0


class Messages:
    """The n-th `receive` from a rank on a topic gives that rank's n-th `send` on it. Sending never waits."""

    def __init__(self, store: distributed.Store, timeout: float) -> None:
        self.store, self.timeout = store, timeout
        self._sent: Counter[str] = Counter()
        self._received: Counter[tuple[str, int]] = Counter()
        self._closing = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, daemon=True)
        self._heartbeat.start()

    @reaching_other_ranks()
    def send(self, topic: str, message: str = "") -> None:
        self._sent[topic] += 1
        self.store.set(f"{topic}/{rank()}/{self._sent[topic]}", message)

    @reaching_other_ranks()
    def receive(self, topic: str, sender: int) -> str:
        self._received[topic, sender] += 1
        key, heartbeats, heard = f"{topic}/{sender}/{self._received[topic, sender]}", -1, time.monotonic()
        for _ in _polling():
            # In this order, because a rank may send and end at once.
            ended = self.store.check([f"ended/{sender}"])
            if self.store.check([key]):
                break
            if ended:
                raise RankLost(f"Rank {sender} has ended")
            if (count := self.store.add(f"heartbeats/{sender}", 0)) != heartbeats:
                heartbeats, heard = count, time.monotonic()
            if time.monotonic() - heard > self.timeout:
                raise RankLost(f"Rank {sender} has been silent for {self.timeout:g} s")
        return self.store.get(key).decode()

    def close(self) -> None:
        self._closing.set()
        self._heartbeat.join(SECONDS_OF_LINGERING)
        with suppress(RuntimeError):
            self.store.set(f"ended/{rank()}", "")
            # Rank zero may be the store's host, and the others have yet to receive its last message.
            for _ in _polling(SECONDS_OF_LINGERING):
                if rank() or self.store.check([f"ended/{other}" for other in range(world_size())]):
                    break

    def _beat(self) -> None:
        with suppress(RuntimeError):
            while not self._closing.wait(SECONDS_BETWEEN_HEARTBEATS):
                self.store.add(f"heartbeats/{rank()}", 1)


def fresh_store(store: distributed.Store) -> distributed.Store:
    """An empty part of `store`, once all ranks have come. After a restart, torchrun's holds what dead ranks wrote.

    It is named after the count of all arrivals so far, which no dead rank has seen.
    """
    store.add("arrivals", 1)
    for _ in _polling(SECONDS_TO_JOIN):
        fresh = distributed.PrefixStore(str(store.add("arrivals", 0)), store)
        fresh.set(f"arrived/{rank()}", "")
        if fresh.check([f"arrived/{other}" for other in range(world_size())]):
            return fresh
    raise RankLost(f"Not all of the {world_size()} ranks began to learn within {SECONDS_TO_JOIN:g} s")


def _polling(seconds: float = inf) -> Iterator[None]:
    """The store's own waiting is deaf to signals too. Short waits stay short, and long ones cost no CPU."""
    pause, deadline = 0.001, time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(pause)
        pause = min(1.5 * pause, 0.2)
