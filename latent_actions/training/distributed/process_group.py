"""The processes that `torchrun` started, and the stretches of code that they run together."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

import torch
from torch import Tensor, distributed

from latent_actions.runtime.ranks import rank, world_size
from latent_actions.training.distributed.board import SECONDS_TO_JOIN, Board, reaching_others

TIMEOUT = 300.0
"""Seconds of silence after which a rank counts as dead. One whose process is killed is mostly missed at once."""


class Team:
    """Tensors on the CPU travel by gloo, and those on a GPU by NCCL. Every rank must make the same calls."""

    def __init__(self) -> None:
        self.rank, self.size, self._process = rank(), world_size(), os.getpid()
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and distributed.is_nccl_available() else "gloo"
        timeout = timedelta(seconds=TIMEOUT)
        self._group: distributed.ProcessGroup | None = None
        with reaching_others():
            store = next(distributed.rendezvous("env://", timeout=timedelta(seconds=SECONDS_TO_JOIN)))[0]
            self.board = Board(distributed.PrefixStore("latent-actions", store), self.rank, self.size, TIMEOUT)
            store.set_timeout(timeout)
            atexit.register(self._leave)
            if distributed.is_initialized():  # The program has a group of its own, which is left alone.
                self._group = distributed.new_group(timeout=timeout, backend=backend)
            else:
                distributed.init_process_group(
                    backend, timeout=timeout, store=self.board.store, rank=self.rank, world_size=self.size
                )
                self._group = distributed.group.WORLD

    def sum(self, tensor: Tensor) -> Tensor:
        """In place."""
        with reaching_others():
            distributed.all_reduce(tensor, group=self._group)
        return tensor

    def maximum(self, tensor: Tensor) -> Tensor:
        """In place."""
        with reaching_others():
            distributed.all_reduce(tensor, distributed.ReduceOp.MAX, self._group)
        return tensor

    def first(self, tensor: Tensor) -> Tensor:
        """Overwrite `tensor` with the first rank's."""
        with reaching_others():
            distributed.broadcast(tensor, 0, self._group)
        return tensor

    def first_bytes(self, content: bytes) -> bytes:
        """The first rank's `content`, which is not empty."""
        size = int(self.first(torch.tensor(len(content))))
        return (
            self.first(torch.frombuffer(bytearray(size if self.rank else content), dtype=torch.uint8)).numpy().tobytes()
        )

    def exchange(self, message: str) -> list[str]:
        """Every rank's message, however late it comes."""
        self.board.post("exchange", message)
        return [self.board.read("exchange", author) for author in range(self.size)]

    def _leave(self) -> None:
        if os.getpid() != self._process:  # A fork shares the connections.
            return
        self.board.leave()
        group, self._group = self._group, None
        if group is not None and distributed.is_initialized():
            distributed.destroy_process_group(group)


_joined: list[Team] = []
_current: ContextVar[Team | None] = ContextVar("team", default=None)
_alone = ContextVar("alone", default=False)


def join() -> Team | None:
    """The team, if there is more than one rank. The first call waits for all of them."""
    if world_size() > 1 and not _joined:
        _joined.append(Team())
    return joined()


def joined() -> Team | None:
    return _joined[0] if _joined else None


def current_team() -> Team | None:
    """Those who share the phases that start now."""
    return _current.get()


@contextmanager
def data_parallel() -> Iterator[None]:
    """Every rank runs this block, and each `Trainer.fit` in it is data-parallel. Elsewhere a rank trains by itself."""
    token = _current.set(None if _alone.get() else join())
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def alone(holds: bool = True) -> Iterator[None]:
    """No other rank runs this block, so `data_parallel` means nothing in it."""
    token = _alone.set(holds)
    try:
        yield
    finally:
        _alone.reset(token)
