"""Waiting for another rank, on a clock that only moves when the waiter sleeps."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from torch import distributed

from latent_actions.runtime.ranks import RankLost
from latent_actions.training.distributed import messages
from latent_actions.training.distributed.messages import Messages, fresh_store


@pytest.fixture
def clock(monkeypatch):
    """`clock.meanwhile` is what the other ranks do during a sleep."""

    def sleep(seconds):
        clock.now += seconds
        clock.meanwhile()

    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, sleep=sleep, meanwhile=lambda: None)
    monkeypatch.setattr(messages, "time", clock)
    return clock


def test_a_busy_rank_is_waited_for_and_a_silent_one_is_not(clock, monkeypatch):
    monkeypatch.setattr(messages, "SECONDS_BETWEEN_HEARTBEATS", 0.001)
    store = distributed.HashStore()

    def work():
        before, deadline = store.add("heartbeats/0", 0), time.monotonic() + 60
        while store.add("heartbeats/0", 0) == before:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        if clock.now > 10:
            link.send("task", "policy")

    with closing(Messages(store, timeout=3)) as link:
        clock.meanwhile = work
        assert link.receive("task", 0) == "policy"
        clock.meanwhile, start = lambda: None, clock.now
        with pytest.raises(RankLost, match="Rank 1 has been silent for 3 s"):
            link.receive("task", 1)
        assert 3 < clock.now - start < 4


def test_what_dead_ranks_left_in_the_store_is_not_taken_for_a_rank_that_never_starts(clock, monkeypatch):
    store = distributed.HashStore()
    monkeypatch.setattr(messages, "world_size", lambda: 2)
    monkeypatch.setattr(messages, "SECONDS_TO_JOIN", 5)
    for rank in (1, 0, 1):  # Each gives up before the next comes.
        monkeypatch.setattr(messages, "rank", lambda rank=rank: rank)
        with pytest.raises(RankLost, match="Not all of the 2 ranks began"):
            fresh_store(store)
