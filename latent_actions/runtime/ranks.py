"""This process's place among those that `torchrun` started. Without it, it is the first of one."""

import os


class RankLost(RuntimeError):
    """Another process of the same job has ended, or no longer answers."""

    def __init__(self, event: str) -> None:
        super().__init__(f"{event}; look for the cause in the other ranks' output, and launch the job again.")


def world_size() -> int:
    # WORLD_SIZE alone is set by cluster schedulers for whatever they start, torchrun itself included.
    launched = all(name in os.environ for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"))
    return int(os.environ["WORLD_SIZE"]) if launched else 1


def rank() -> int:
    return int(os.environ["RANK"]) if world_size() > 1 else 0


def local_rank() -> int:
    """The rank among the processes on this node."""
    return int(os.environ["LOCAL_RANK"]) if world_size() > 1 else 0
