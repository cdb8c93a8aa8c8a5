"""The paper's objective, and the terms that the other latents use in its place."""

import torch
from torch import Tensor
from torch.nn import functional as F


def entropy(logits: Tensor) -> Tensor:
    """H(q) = -Σ q log q in nats. (B, K) → (B,)."""
    log_posterior = logits.log_softmax(-1)
    return -(log_posterior.exp() * log_posterior).sum(-1)


def squared_error(predictions: Tensor, change: Tensor) -> Tensor:
    """‖x′ - g(x, â)‖² for each dimension. (B, M, n) and (B, n) → (B, M)."""
    return (predictions - change[:, None]).square().mean(-1)


def expected_error(logits: Tensor, errors: Tensor) -> Tensor:
    """E over â ~ q(â | x, x′) of the error of code â, summed exactly. (B, K) and (B, K) → (B,)."""
    return (logits.softmax(-1) * errors).sum(-1)


def gumbel_sample(logits: Tensor) -> Tensor:
    """A one-hot sample of q whose gradient is that of the Gumbel-softmax relaxation. (B, K) → (B, K)."""
    return F.gumbel_softmax(logits, tau=1.0, hard=True)


def problem_1(error: Tensor, logits: Tensor, beta: float) -> Tensor:
    """Problem (1): expected squared error + β H(q). (B,) and (B, K) → (B,)."""
    return error + beta * entropy(logits)


def perplexity(logits: Tensor) -> Tensor:
    """The effective number of codes that a batch uses."""
    return torch.special.entr(logits.softmax(-1).mean(0)).sum().exp()


def overlap(prior: Tensor) -> Tensor:
    """(K, K) the probability mass that p(x | j) and p(x | k) share, from (N, K) samples of π(· | x)."""
    densities = prior / (prior.sum(0) + 1e-12)
    return torch.minimum(densities[:, :, None], densities[:, None]).sum(0)
