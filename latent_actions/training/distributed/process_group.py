"""The process group of the ranks that `torchrun` started, and the stretches of code that are data-parallel."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from latent_actions.runtime.ranks import rank, reaching_other_ranks, world_size
from latent_actions.training.distributed.messages import SECONDS_TO_JOIN, Messages, fresh_store

TIMEOUT = 300.0
"""Seconds of silence after which a rank counts as dead. One whose process is killed is mostly missed at once."""


class ProcessGroup:
    """Tensors on the CPU travel by gloo, and those on a GPU by NCCL. Every rank must make the same calls."""

    @reaching_other_ranks()
    def __init__(self) -> None:
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and distributed.is_nccl_available() else "gloo"
        timeout = timedelta(seconds=TIMEOUT)
        store = next(distributed.rendezvous("env://", timeout=timedelta(seconds=SECONDS_TO_JOIN)))[0]
        store = fresh_store(distributed.PrefixStore("latent-actions", store))
        store.set_timeout(timeout)
        self.messages = Messages(store, TIMEOUT)
        if distributed.is_initialized():  # The program has a group of its own, which is left alone.
            self.handle = distributed.new_group(timeout=timeout, backend=backend)
        else:
            distributed.init_process_group(backend, timeout=timeout, store=store, rank=rank(), world_size=world_size())
            self.handle = distributed.group.WORLD
        atexit.register(self._leave, os.getpid())

    @reaching_other_ranks()
    def all_reduce(self, tensor: Tensor, operation: Any = distributed.ReduceOp.SUM) -> Tensor:
        """In place."""
        distributed.all_reduce(tensor, operation, self.handle)
        return tensor

    def _leave(self, process: int) -> None:
        if os.getpid() == process:  # A fork shares the connections.
            self.messages.close()
            if distributed.is_initialized():
                distributed.destroy_process_group(self.handle)
            del self.handle  # Its threads must end before the interpreter does.


_joined: list[ProcessGroup] = []
_current: ContextVar[ProcessGroup | None] = ContextVar("process_group", default=None)
_single = ContextVar("single_process", default=False)


def join() -> ProcessGroup | None:
    """The group, if there is more than one rank. The first call waits for all of them."""
    if world_size() > 1 and not _joined:
        _joined.append(ProcessGroup())
    return joined()


def joined() -> ProcessGroup | None:
    return _joined[0] if _joined else None


def current_group() -> ProcessGroup | None:
    """The ranks that share the phases which start now."""
    return _current.get()


@contextmanager
def data_parallel() -> Iterator[None]:
    """Every rank runs this block, and shares each `Trainer.fit` in it. Elsewhere a rank trains by itself."""
    token = _current.set(None if _single.get() else join())
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def single_process(holds: bool = True) -> Iterator[None]:
    """No other rank runs this block, so `data_parallel` means nothing in it."""
    token = _single.set(holds)
    try:
        yield
    finally:
        _single.reset(token)
