"""Rank zero does all of the writing and all that is not data-parallel, and calls on the others for the rest.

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

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from torch import nn

from latent_actions.runtime.ranks import RankLost, rank
from latent_actions.storage.weights import save_tensors
from latent_actions.training.distributed.process_group import join, joined, single_process

NO_MORE_TASKS = ""


@contextmanager
def rank_zero_only() -> Iterator[None]:
    """The others wait in `broadcast_tasks` until the block ends. If it fails, they fail as this process ends."""
    group = join()
    with single_process():
        yield
    if group:
        with suppress(RankLost):  # The work is done, whoever is left to hear of it.
            group.messages.send("task", NO_MORE_TASKS)


@contextmanager
def on_all_ranks(task: str) -> Iterator[None]:
    """Have the others run this block too."""
    if (group := joined()) and rank() == 0:
        group.messages.send("task", task)
    with single_process(False):
        yield


def broadcast_tasks() -> Iterator[str]:
    """The tasks that rank zero calls for, until it has finished."""
    group = join()
    while group and (task := group.messages.receive("task", 0)) != NO_MORE_TASKS:
        yield task


def save_on_rank_zero(path: Path, kind: str, version: int, config: dict[str, Any], module: nn.Module) -> None:
    """Once ranks have learned together, only rank zero saves the `module`, and any others return when it has.

    This is no barrier: rank zero waits for nobody, so a program may also leave the call out on the others.
    """
    group = joined()
    if group and rank():
        group.messages.receive(f"written/{path}", 0)
        return
    save_tensors(path, kind, version, config, module.state_dict())
    if group:
        with suppress(RankLost):
            group.messages.send(f"written/{path}")
