"""The first rank does all of the writing and all that is not data-parallel, and calls on the others for the rest.

    if rank():
        for task in broadcast_tasks():
            learn(task)
    else:
        with rank_zero_only():
            ...
            with on_all_ranks(task):
                learn(task)

In a single process all of this does nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from latent_actions.runtime.ranks import RankLost
from latent_actions.training.distributed.process_group import alone, join, joined

DISMISSED = ""


@contextmanager
def rank_zero_only() -> Iterator[None]:
    """The others wait in `broadcast_tasks` until the block ends. If it fails, they fail as this process ends."""
    team = join()
    with alone():
        yield
    if team:
        with suppress(RankLost):  # The work is done, whoever is left to hear of it.
            team.board.post("summons", DISMISSED)


@contextmanager
def on_all_ranks(task: str) -> Iterator[None]:
    """Have the others run this block too."""
    if (team := joined()) and team.rank == 0:
        team.board.post("summons", task)
    with alone(False):
        yield


def broadcast_tasks() -> Iterator[str]:
    """The tasks that the first rank calls for, until it has finished."""
    team = join()
    while team and (task := team.board.read("summons", 0)) != DISMISSED:
        yield task


def write_on_rank_zero(path: Path, write: Callable[[], None]) -> None:
    """Once ranks have learned together, only the first calls `write`, and any others return when it has.

    The first waits for nobody, so a program may also leave the call out on the others.
    """
    team = joined()
    if team and team.rank:
        team.board.read(f"written/{path}", 0)
        return
    write()
    if team:
        with suppress(RankLost):
            team.board.post(f"written/{path}")
