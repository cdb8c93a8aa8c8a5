"""Making batch normalisation and random draws come out on a shard as they would on the whole batch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from latent_actions.training.distributed.shards import Shard

DRAWN_LIKE = {torch.rand_like, torch.randn_like, torch.randint_like, torch.bernoulli, F.gumbel_softmax}
DRAWN_LIKE |= {F.dropout, F.dropout1d, F.dropout2d, F.dropout3d}
DRAWN_BY_SIZE = {torch.rand, torch.randn}


class AsUnsharded(TorchFunctionMode):
    """Steps in for those functions while a loss runs, so that no model is rebuilt and none need know of ranks.

    All ranks begin a step with the same random state. A draw whose first axis is as long as the shard is made for
    the whole batch and cut. Any other is left alone, and so is the same on every rank.
    """

    def __init__(self, shard: Shard) -> None:
        super().__init__()
        self.shard = shard

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        shard, kwargs = self.shard, kwargs or {}
        if function is F.batch_norm and kwargs["training"]:
            return batch_norm(shard, *args, **kwargs)
        if function in DRAWN_LIKE and args and args[0].shape[:1] == (shard.size,):
            nearest = (torch.arange(shard.total, device=args[0].device) - shard.start).clamp(0, shard.size - 1)
            return function(args[0][nearest], *args[1:], **kwargs)[shard.start : shard.stop]
        if function in DRAWN_BY_SIZE and args:
            size = tuple(args[0] if isinstance(args[0], tuple | list) else args)
            if size[:1] == (shard.size,):
                return function((shard.total, *size[1:]), **kwargs)[shard.start : shard.stop]
        return function(*args, **kwargs)


def batch_norm(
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
    count, total, squares = shard.sum(own * torch.stack([torch.ones_like(mean), mean, variance + mean.square()]))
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
