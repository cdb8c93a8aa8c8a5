"""One rank's copy of a phase, kept in step with the others."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.nn.parallel import DistributedDataParallel

from latent_actions.errors import InputError
from latent_actions.runtime.ranks import rank, reaching_other_ranks, world_size
from latent_actions.storage.resuming import fingerprint
from latent_actions.training.distributed.process_group import ProcessGroup
from latent_actions.training.distributed.shards import Shard, sharded
from latent_actions.training.phases import Phase

ONE_BUCKET = 2**20
"""Gradients go in one bucket, sent last. An earlier one could overtake a shard's all-reduce on some ranks only."""


class Replica:
    """After each step every rank has the same weights, buffers and random state, so one checkpoint serves any number.

    `DistributedDataParallel` sees to the gradients. It would copy rank zero's buffers where they must be averaged,
    and knows nothing of random states or of stopping after the same step, so those are done here.

    Attributes:
        signals: For each of the signals given to the last `backward`, whether any rank raised it.
    """

    def __init__(self, group: ProcessGroup, phase: Phase, batch_size: int) -> None:
        self.group, self.phase, self.shard = group, phase, Shard.of(group, batch_size)
        self.signals: list[bool] = []

    def meet(self, name: str, *description: Any) -> None:
        """Wait until every rank has come to this phase."""
        self.group.messages.send("phase", f"{name} ({fingerprint(*description)[:6]})")
        phases = [self.group.messages.receive("phase", sender) for sender in range(world_size())]
        if other := next((sender for sender, phase in enumerate(phases) if phase != phases[0]), None):
            raise InputError(
                f"Rank 0 has come to {phases[0]} and rank {other} to {phases[other]}; give every rank the same data, "
                "seed and settings, on the same kind of device."
            )

    def start(self, done: int) -> int:
        """Take on rank zero's state, as it alone reads checkpoints, and return how many steps that has done."""
        config, tensors = self.phase.state(done)
        state: list[Any] = [config, {name: tensor.cpu() for name, tensor in tensors.items()}]
        with reaching_other_ranks():
            distributed.broadcast_object_list(state, 0, self.group.handle, torch.device("cpu"))
        return self.phase.load_state(*state) if rank() else done

    def backward(
        self, loss: Callable[[np.ndarray], Mapping[str, Tensor]], batch: np.ndarray, *signals: bool
    ) -> Mapping[str, Tensor]:
        """Leave the whole batch's gradients in the module. Of the terms, only "loss" is the whole batch's."""
        shard, terms = self.shard, dict[str, Tensor]()

        def share_of_loss() -> Tensor:
            with sharded(shard):
                terms.update(loss(batch[shard.start : shard.stop]))
            return terms["loss"] * shard.weight

        self.phase.module.zero_grad()
        self._parallel(share_of_loss).backward()
        self.signals = self._share_flags_and_random_state(signals)
        mean = terms["loss"].detach().clone()
        # The mean is exact for a running mean. In doubles, a value that all ranks share comes back as it was.
        state = [mean, *(buffer for buffer in self.phase.module.buffers() if not buffer.is_complex())]
        self._weighted_sum([tensor for tensor in state if tensor.is_floating_point()], shard.weight, torch.float64)
        self._weighted_sum([tensor for tensor in state if not tensor.is_floating_point()], rank() == 0, torch.int64)
        return {**terms, "loss": mean}

    @cached_property
    def _parallel(self) -> DistributedDataParallel:
        parameters = [p for p in self.phase.module.parameters() if p.is_floating_point() or p.is_complex()]
        frozen = nn.ParameterList(parameter for parameter in parameters if not parameter.requires_grad)
        frozen.requires_grad_(True)  # Or DDP would ignore them for good, though the phase may yet train them.
        with reaching_other_ranks():
            parallel = DistributedDataParallel(
                _Loss(parameters),
                process_group=self.group.handle,
                bucket_cap_mb=ONE_BUCKET,
                find_unused_parameters=True,
            )
        frozen.requires_grad_(False)
        # A channels-last 1x1 convolution sets this off, by the strides of its axes of length one.
        warnings.filterwarnings("ignore", "Grad strides do not match")
        parallel.register_comm_hook(self.group, _sum_gradients)
        return parallel

    def _share_flags_and_random_state(self, flags: Sequence[bool]) -> list[bool]:
        """Which flags any rank has set. The same all-reduce spreads rank zero's random state, all on the CPU."""
        states = self.phase.random_states()
        parts = [state * (rank() == 0) for state in states.values()]
        message = torch.cat([torch.tensor(flags, dtype=torch.uint8), *parts])
        raised, *parts = self.group.all_reduce(message, distributed.ReduceOp.MAX).split([len(flags), *map(len, parts)])
        # Copies, because a generator reads its state from the start of the storage.
        self.phase.set_random_states({name: part.clone() for name, part in zip(states, parts, strict=True)})
        return raised.bool().tolist()

    def _weighted_sum(self, tensors: Sequence[Tensor], weight: float, dtype: torch.dtype) -> None:
        """Over the ranks, in place, and in one all-reduce, since that costs far less than many."""
        if tensors:
            flat = self.group.all_reduce(
                torch.cat([tensor.detach().flatten().to(dtype) for tensor in tensors]) * weight
            )
            for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.data.copy_(part.view(tensor.shape))  # Through `data`, so that `on_host` sees no change.


class _Loss(nn.Module):
    """A loss as the `forward` that `DistributedDataParallel` wraps. It holds no buffers, so none are broadcast."""

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(parameters)
        # DDP prints a paragraph on every rank if it looks for unused parameters and finds none.
        self.unused = nn.Parameter(parameters[0].new_zeros(1))

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return loss()


def _sum_gradients(group: ProcessGroup, bucket: distributed.GradBucket) -> torch.futures.Future[Tensor]:
    """In place of DDP's own all-reduce, whose failure cannot be told from an error in the user's loss."""
    group.all_reduce(bucket.buffer())
    return noop_hook(group, bucket)
