"""This process's rank among those that `torchrun` started. Without it, it is rank zero of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import shorten


class RankLost(RuntimeError):
    """Another process of the same job has ended, or no longer answers."""

    def __init__(self, event: str) -> None:
        super().__init__(f"{event}; look for the cause in the other ranks' output, and launch the job again.")


@contextmanager
def reaching_other_ranks() -> Iterator[None]:
    """torch reports a closed connection and a time-out alike, as a RuntimeError with a page of text."""
    try:
        yield
    except RankLost:
        raise
    except RuntimeError as error:
        raise RankLost(f"Another rank has ended or does not answer ({shorten(str(error), 240)})") from error


def world_size() -> int:
    # WORLD_SIZE alone is set by cluster schedulers for whatever they start, torchrun itself included.
    launched = all(name in os.environ for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"))
    return int(os.environ["WORLD_SIZE"]) if launched else 1


def rank() -> int:
    return int(os.environ["RANK"]) if world_size() > 1 else 0


def local_rank() -> int:
    """The rank among the processes on this node."""
    return int(os.environ["LOCAL_RANK"]) if world_size() > 1 else 0
