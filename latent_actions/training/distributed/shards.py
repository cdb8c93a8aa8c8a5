"""A rank's part of a batch, and what a loss needs from the other parts."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from latent_actions.training.distributed.process_group import Team


@dataclass(frozen=True)
class Shard:
    """The rows from `start` up to `stop` of a batch of `total`."""

    team: Team
    start: int
    stop: int
    total: int

    @classmethod
    def of(cls, team: Team, total: int) -> "Shard":
        """A batch with fewer rows than there are ranks is not cut."""
        if total < team.size:
            return cls(team, 0, total, total)
        return cls(team, total * team.rank // team.size, total * (team.rank + 1) // team.size, total)

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def covered(self) -> int:
        """The sum of all ranks' sizes."""
        return self.total * self.team.size if self.size == self.total else self.total

    def sum(self, tensor: Tensor) -> Tensor:
        """Over the ranks, differentiably."""
        return _Sum.apply(tensor, self.team)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, team: Team) -> Tensor:
        context.team = team
        return team.sum(tensor.clone(memory_format=torch.contiguous_format))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.team.sum(gradient.clone(memory_format=torch.contiguous_format)), None


_current: ContextVar[Shard | None] = ContextVar("shard", default=None)


@contextmanager
def working_on(shard: Shard) -> Iterator[None]:
    token = _current.set(shard)
    try:
        yield
    finally:
        _current.reset(token)


def whole_batch(values: Tensor) -> Tensor:
    """From one value for each row that a loss was given to one for each row of the batch, differentiably.

    Only a statistic that is not a mean over rows needs this, such as a quantile or the square of a mean.
    """
    shard = _current.get()
    if shard is None:
        return values
    return shard.sum(F.pad(values, (0, 0) * (values.ndim - 1) + (shard.start, shard.total - shard.stop)))
