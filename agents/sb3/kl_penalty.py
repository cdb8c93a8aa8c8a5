"""A KL penalty for leaving the cloned policy, added to an on-policy algorithm's loss from outside it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from stable_baselines3.common.distributions import kl_divergence
from torch import Tensor, nn

from latent_actions.agents.sb3.distributions import distribution_for
from latent_actions.spaces import ActionSpec

if TYPE_CHECKING:
    from latent_actions.agents.sb3.policy import ActorCritic


@contextmanager
def kl_penalty(networks: "ActorCritic", cloned: Callable[[Any], Tensor], coefficient: float) -> Iterator[list[Tensor]]:
    """Add `coefficient` · the batch's mean KL(cloned ‖ networks) to any loss on the logits, and list those means.

    `cloned` gives the logits for what `networks` is given.
    """
    divergences: list[Tensor] = []

    def penalise(_: nn.Module, inputs: tuple[Any], outputs: tuple[Tensor, Tensor]) -> None:
        logits = outputs[0]
        if not logits.requires_grad:
            return
        with torch.no_grad():
            wanted = cloned(*inputs)
        divergence, slope = _divergence(networks.actor.config.actions, wanted, logits.detach())
        divergences.append(divergence.mean())
        logits.register_hook(lambda gradient: gradient + coefficient * slope / len(logits))

    with networks.register_forward_hook(penalise):
        yield divergences


def _divergence(actions: ActionSpec, wanted: Tensor, actual: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's KL, and its gradient in `actual`."""
    if actions.categorical:
        wanted, actual = wanted.log_softmax(1), actual.log_softmax(1)
        return (wanted.exp() * (wanted - actual)).sum(1), actual.exp() - wanted.exp()
    actual.requires_grad_()
    divergence = kl_divergence(*(distribution_for(actions).proba_distribution(one) for one in (wanted, actual)))
    return divergence.detach(), torch.autograd.grad(divergence.sum(), actual)[0]
