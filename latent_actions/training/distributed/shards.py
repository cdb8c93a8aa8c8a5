"""A rank's part of a batch, on which a loss comes out as it would on the whole batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from latent_actions.runtime.ranks import rank, world_size
from latent_actions.training.distributed.process_group import ProcessGroup

DRAWN_LIKE = {torch.rand_like, torch.randn_like, torch.randint_like, torch.bernoulli, F.gumbel_softmax}
DRAWN_LIKE |= {F.dropout, F.dropout1d, F.dropout2d, F.dropout3d}
DRAWN_BY_SIZE = {torch.rand, torch.randn}


@dataclass(frozen=True)
class Shard:
    """The rows from `start` up to `stop` of a batch of `total`."""

    group: ProcessGroup
    start: int
    stop: int
    total: int

    @classmethod
    def of(cls, group: ProcessGroup, total: int) -> "Shard":
        """A batch with fewer rows than there are ranks is not cut."""
        if total < world_size():
            return cls(group, 0, total, total)
        return cls(group, total * rank() // world_size(), total * (rank() + 1) // world_size(), total)

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def weight(self) -> float:
        """Its share in a mean over the ranks."""
        return self.size / self.total if self.size < self.total else 1 / world_size()

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """The sum over the ranks, differentiably."""
        return _AllReduce.apply(tensor, self.group)


class _AllReduce(torch.autograd.Function):
    """torch has deprecated its own in `torch.distributed.nn`, in favour of a private one."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, group: ProcessGroup) -> Tensor:
        context.group = group
        return group.all_reduce(tensor.clone(memory_format=torch.contiguous_format))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _AllReduce.apply(gradient, context.group), None


_current: ContextVar[Shard | None] = ContextVar("shard", default=None)


@contextmanager
def sharded(shard: Shard) -> Iterator[None]:
    """The block computes a loss on `shard`."""
    is_cut = shard.size < shard.total
    token = _current.set(shard if is_cut else None)
    try:
        with _AsUnsharded(shard) if is_cut else nullcontext():
            yield
    finally:
        _current.reset(token)


def whole_batch(values: Tensor) -> Tensor:
    """From one value for each row that a loss was given to one for each row of the batch: a differentiable all-gather.

    Only a statistic that is not a mean over rows needs this, such as a quantile or the square of a mean.
    """
    shard = _current.get()
    if shard is None:
        return values
    return shard.all_reduce(F.pad(values, (0, 0) * (values.ndim - 1) + (shard.start, shard.total - shard.stop)))


class _AsUnsharded(TorchFunctionMode):
    """Steps in for batch normalisation and random draws, so that no model is rebuilt and none need know of ranks.

    All ranks begin a step with the same random state. A draw whose first axis is as long as the shard is made for
    the whole batch and cut. Any other is left alone, and so is the same on every rank.
    """

    def __init__(self, shard: Shard) -> None:
        super().__init__()
        self.shard = shard

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        shard, kwargs = self.shard, kwargs or {}
        if function is F.batch_norm and kwargs["training"]:
            return sync_batch_norm(shard, *args, **kwargs)
        if function in DRAWN_LIKE and args and args[0].shape[:1] == (shard.size,):
            nearest = (torch.arange(shard.total, device=args[0].device) - shard.start).clamp(0, shard.size - 1)
            return function(args[0][nearest], *args[1:], **kwargs)[shard.start : shard.stop]
        if function in DRAWN_BY_SIZE and args:
            size = tuple(args[0] if isinstance(args[0], tuple | list) else args)
            if size[:1] == (shard.size,):
                return function((shard.total, *size[1:]), **kwargs)[shard.start : shard.stop]
        return function(*args, **kwargs)


def sync_batch_norm(
    shard: Shard,
    values: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    *,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    """`F.batch_norm` in training, on the moments of all shards. torch's `SyncBatchNorm` runs only on GPUs."""
    # Doubles, because a variance is found as a difference of squares.
    variance, mean = (part.double() for part in torch.var_mean(values, [0, *range(2, values.ndim)], correction=0))
    own = values.numel() // values.shape[1]
    count, total, squares = shard.all_reduce(own * torch.stack([torch.ones_like(mean), mean, variance + mean.square()]))
    mean = total / count
    variance = (squares / count - mean.square()).clamp(min=0)
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.to(running_mean.dtype), momentum)
            running_var.lerp_((variance * count / (count - 1)).to(running_var.dtype), momentum)
    shape = (-1, *[1] * (values.ndim - 2))
    scale = (variance + eps).rsqrt().to(values.dtype) * (1 if weight is None else weight)
    normalised = (values - mean.to(values.dtype).view(shape)) * scale.view(shape)
    return normalised if bias is None else normalised + bias.view(shape)
