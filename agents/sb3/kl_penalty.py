"""A KL penalty for leaving the cloned policy, added to PPO's loss from outside it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from latent_actions.agents.sb3.policy import ActorCritic


@contextmanager
def kl_penalty(networks: ActorCritic, cloned: Callable[[Any], Tensor], coefficient: float) -> Iterator[list[Tensor]]:
    """Add `coefficient` · the batch's mean KL(cloned ‖ networks) to any loss on the logits, and list those means.

    `cloned` gives the logits for what `networks` is given.
    """
    divergences: list[Tensor] = []

    def penalise(_: nn.Module, inputs: tuple[Any], outputs: tuple[Tensor, Tensor]) -> None:
        logits = outputs[0]
        if not logits.requires_grad:
            return
        with torch.no_grad():
            wanted, actual = cloned(*inputs).log_softmax(1), logits.log_softmax(1)
            divergences.append((wanted.exp() * (wanted - actual)).sum(1).mean())
        logits.register_hook(lambda gradient: gradient + coefficient * (actual.exp() - wanted.exp()) / len(logits))

    with networks.register_forward_hook(penalise):
        yield divergences
