"""One rank's copy of a phase, kept in step with the others."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from safetensors import torch as safetensors
from torch import Tensor

from latent_actions.errors import InputError
from latent_actions.storage.resuming import fingerprint
from latent_actions.storage.weights import serialised
from latent_actions.training.distributed.process_group import Team
from latent_actions.training.distributed.shards import Shard, working_on
from latent_actions.training.distributed.unsharded import AsUnsharded
from latent_actions.training.phases import Phase


class Replica:
    """After each step every rank has the same weights, buffers and random state, so one checkpoint serves any number.

    Attributes:
        signals: For each of the signals given to the last `backward`, whether any rank raised it.
    """

    def __init__(self, team: Team, phase: Phase, batch_size: int) -> None:
        self.team, self.phase, self.shard = team, phase, Shard.of(team, batch_size)
        self.parameters = list(phase.module.parameters())
        self.signals: list[bool] = []

    def meet(self, name: str, *description: Any) -> None:
        """Wait until every rank has come to this phase."""
        phases = self.team.exchange(f"{name} ({fingerprint(*description)[:6]})")
        if other := next((rank for rank, phase in enumerate(phases) if phase != phases[0]), None):
            raise InputError(
                f"Rank 0 has come to {phases[0]} and rank {other} to {phases[other]}; give every rank the same data, "
                "seed and settings, on the same kind of device."
            )

    def start(self, done: int) -> int:
        """Take on the first rank's state, as it alone reads checkpoints, and return how many steps that has done."""
        config, tensors = self.phase.state(done)
        config = json.loads(self.team.first_bytes(json.dumps(config).encode()))
        content = self.team.first_bytes(serialised(tensors))
        return self.phase.take_up(config, safetensors.load(content)) if self.team.rank else done

    def backward(
        self, loss: Callable[[np.ndarray], Mapping[str, Tensor]], batch: np.ndarray, *signals: bool
    ) -> Mapping[str, Tensor]:
        """Leave the whole batch's gradients in the module. Of the terms, only "loss" is the whole batch's."""
        shard = self.shard
        if shard.size == shard.total:
            terms = loss(batch)
        else:
            with working_on(shard), AsUnsharded(shard):
                terms = loss(batch[shard.start : shard.stop])
        self.phase.module.zero_grad()
        (terms["loss"] * (shard.size / shard.covered)).backward()
        raised = self._confer([*signals, *(parameter.grad is not None for parameter in self.parameters)])
        self.signals, reached = raised[: len(signals)], raised[len(signals) :]
        self._sum_gradients([parameter for parameter, needed in zip(self.parameters, reached, strict=True) if needed])
        mean = terms["loss"].detach().clone()
        self._reconcile([mean, *self.phase.module.buffers()])
        return {**terms, "loss": mean}

    def _confer(self, flags: list[bool]) -> list[bool]:
        """Which flags any rank has set. The same message spreads the first rank's random state, all on the CPU."""
        states = self.phase.random_states()
        parts = [state * (self.team.rank == 0) for state in states.values()]
        message = self.team.maximum(torch.cat([torch.tensor(flags, dtype=torch.uint8), *parts]))
        raised, *parts = message.split([len(flags), *map(len, parts)])
        # Copies, because a generator reads its state from the start of the storage.
        self.phase.set_random_states({name: part.clone() for name, part in zip(states, parts, strict=True)})
        return raised.bool().tolist()

    def _sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        """A parameter that no rank's loss reached is not among these: it keeps no gradient, and so does not decay."""
        gradients = []
        for parameter in parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
        _as_one(gradients, self.team.sum)

    def _reconcile(self, tensors: Sequence[Tensor]) -> None:
        """Average what is real-valued, which is exact for a running mean, and take counters from the first rank."""
        shard = self.shard
        # In doubles, a value that all ranks share comes back as it was.
        reals = [tensor for tensor in tensors if tensor.is_floating_point()]
        _as_one(reals, lambda flat: self.team.sum(flat.double() * shard.size) / shard.covered)
        counters = [tensor for tensor in tensors if not (tensor.is_floating_point() or tensor.is_complex())]
        _as_one(counters, lambda flat: self.team.first(flat.long()))


def _as_one(tensors: Sequence[Tensor], change: Callable[[Tensor], Tensor]) -> None:
    """Overwrite `tensors` with a `change` of their concatenation, since one message costs far less than many."""
    if tensors:
        flat = change(torch.cat([tensor.detach().flatten() for tensor in tensors]))
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.data.copy_(part.view(tensor.shape))  # Through `data`, so that `on_host` sees no change.
