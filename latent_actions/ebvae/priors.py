"""The distribution of the base code in each environment."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.runtime.portable import eigh, log_abs_det

COMPONENTS, BASE_COMPONENTS = 4, 32
FIRST_BASE_SPREAD = 0.4


def standard_log_density(values: Tensor) -> Tensor:
    """Of a standard Gaussian over the last axis."""
    return -(values.square().sum(-1) + values.shape[-1] * math.log(2 * math.pi)) / 2


class FamilyPriors(nn.Module):
    """Equation 6 for factorised Gaussians. Whatever is not learned keeps the value that it is given."""

    means: Tensor
    log_scales: Tensor

    def __init__(self, count: int, size: int, *, learn_means: bool, learn_variances: bool) -> None:
        super().__init__()
        self.learn_means, self.learn_variances = learn_means, learn_variances
        for name, learned in (("means", learn_means), ("log_scales", learn_variances)):
            if learned:
                self.register_parameter(name, nn.Parameter(torch.zeros(count, size)))
            else:
                self.register_buffer(name, torch.zeros(count, size))

    def residuals(self, codes: Tensor, indices: Tensor) -> Tensor:
        return (codes - self.means[indices]) * (-self.log_scales).exp()[indices]

    def log_prob(self, codes: Tensor, indices: Tensor) -> Tensor:
        return standard_log_density(self.residuals(codes, indices)) - self.log_scales.sum(1)[indices]

    def cross_entropy(self, codes: Tensor, indices: Tensor, log_counts: Tensor) -> Tensor:
        """The mean of −log p(environment | code) by Bayes' rule. Rows of other environments add nothing."""
        precisions = (-2 * self.log_scales).exp()
        constants = log_counts - (self.means.square() * precisions / 2 + self.log_scales).sum(1)
        logits = codes @ (self.means * precisions).T - codes.square() @ precisions.T / 2 + constants
        count = len(self.means)
        return F.cross_entropy(logits, indices.clamp(max=count), ignore_index=count, reduction="sum") / len(codes)

    def sample(self, indices: Tensor) -> Tensor:
        means = self.means[indices]
        return means + self.log_scales.exp()[indices] * torch.randn_like(means)

    @torch.no_grad()
    def assign(self, means: np.ndarray | None, variances: np.ndarray | None) -> None:
        if means is not None:
            self.means.copy_(torch.as_tensor(means).float())
        if variances is not None:
            self.log_scales.copy_(torch.as_tensor(np.log(variances) / 2).float())


class FreePrior(nn.Module):
    """ψ_c: a mixture of Gaussians with full covariances. A component is N(0, I) in (z − mean) @ whitener."""

    def __init__(self, size: int, components: int = COMPONENTS) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(components))
        self.means = nn.Parameter(torch.zeros(components, size))
        self.whiteners = nn.Parameter(torch.eye(size).repeat(components, 1, 1))

    def log_prob(self, codes: Tensor) -> Tensor:
        densities = standard_log_density((codes - self.means[:, None]) @ self.whiteners)
        return (densities.T + log_abs_det(self.whiteners) + self.logits.log_softmax(0)).logsumexp(1)

    def sample(self, count: int) -> Tensor:
        chosen = self.logits.softmax(0).multinomial(count, replacement=True)
        means = self.means[chosen]
        return means + (torch.randn_like(means)[:, None] @ self.whiteners.inverse()[chosen])[:, 0]

    @torch.no_grad()
    def start_from(self, codes: Tensor) -> None:
        """Nearly the Gaussian that fits (N, d) codes, with the components drawn apart along its longest axis."""
        centre = codes.mean(0)
        values, vectors = eigh((codes - centre).T @ (codes - centre) / len(codes))
        scales = values.clamp(min=1e-4).sqrt()
        offsets = torch.linspace(-0.75, 0.75, COMPONENTS, device=codes.device)
        self.means.copy_(centre + offsets[:, None] * scales[-1] * vectors[:, -1])
        scales[-1] *= (1 - offsets.square().mean()).sqrt()
        self.whiteners.copy_(vectors / scales)

    @torch.no_grad()
    def move(self, matrix: np.ndarray, shift: np.ndarray) -> None:
        """Become the distribution of z @ matrix + shift."""
        self.means.copy_(self.means @ self.means.new_tensor(matrix) + self.means.new_tensor(shift))
        self.whiteners.copy_(self.means.new_tensor(np.linalg.inv(matrix)) @ self.whiteners)


class TiltedPriors(nn.Module):
    """Equation 6 with T(z) = z and a learned base measure: p_c(z) = m(z) exp(η_c · z − a(η_c)).

    m is a mixture of Gaussians, so it is positive everywhere, and each tilt of it is another such mixture.
    """

    natural: Tensor

    def __init__(self, count: int, size: int) -> None:
        super().__init__()
        self.base = FreePrior(size, BASE_COMPONENTS)
        self.register_buffer("natural", torch.zeros(count, size))

    def log_prob(self, codes: Tensor, indices: Tensor) -> Tensor:
        log_partitions = self._tilt(self.base.whiteners.inverse())[0].logsumexp(1)
        return self.base.log_prob(codes) + (self.natural[indices] * codes).sum(1) - log_partitions[indices]

    def sample(self, indices: Tensor) -> Tensor:
        factors = self.base.whiteners.inverse()
        logits, offsets = self._tilt(factors)
        chosen = logits.softmax(1)[indices].multinomial(1)[:, 0]
        offset = offsets[indices, chosen]
        return self.base.means[chosen] + ((offset + torch.randn_like(offset))[:, None] @ factors[chosen])[:, 0]

    @torch.no_grad()
    def start_from(self, codes: Tensor, natural: Tensor, biases: Tensor) -> None:
        """From (N, d) white codes of all environments, whose log-odds are `natural` · z + `biases`."""
        self.natural.copy_(natural - natural.mean(0))
        self.base.means.copy_(codes[torch.randint(len(codes), (BASE_COMPONENTS,), device=codes.device)])
        self.base.whiteners.div_(FIRST_BASE_SPREAD)
        self.base.logits.copy_(-(self.base.means @ self.natural.T + biases).logsumexp(1))

    def _tilt(self, factors: Tensor) -> tuple[Tensor, Tensor]:
        """Each component's (C, K) unnormalised log-weight, and how far it moves, (C, K, d), in its own white units."""
        offsets = torch.einsum("kij,cj->cki", factors, self.natural)
        return self.base.logits.log_softmax(0) + self.natural @ self.base.means.T + offsets.square().sum(2) / 2, offsets


class Priors(nn.Module):
    """Environments are numbered with the family's first, the anchors foremost, and then the free ones."""

    def __init__(self, family: FamilyPriors | TiltedPriors, n_family: int, n_free: int, size: int) -> None:
        super().__init__()
        self.family, self.n_family = family, n_family
        self.free = nn.ModuleList(FreePrior(size) for _ in range(n_free))

    def free_priors(self) -> list[tuple[int, FreePrior]]:
        """Each with its environment's number."""
        return [(index, prior) for index, prior in enumerate(self.free, self.n_family) if isinstance(prior, FreePrior)]

    def log_prob(self, codes: Tensor, indices: Tensor) -> Tensor:
        """(B, d), (B,) → (B,)."""
        densities = self.family.log_prob(codes, indices.clamp(max=self.n_family - 1))
        for index, prior in self.free_priors():
            if codes.is_cpu:
                rows = (indices == index).nonzero()[:, 0]
                densities = densities.index_copy(0, rows, prior.log_prob(codes[rows]))
            else:  # Picking the rows out would wait for the device.
                densities = torch.where(indices == index, prior.log_prob(codes), densities)
        return densities

    def sample(self, indices: Tensor) -> Tensor:
        """(B,) → (B, d), differentiable in all but a mixture's weights."""
        codes = self.family.sample(indices.clamp(max=self.n_family - 1))
        for index, prior in self.free_priors():
            if len(rows := (indices == index).nonzero()[:, 0]):
                codes = codes.index_copy(0, rows, prior.sample(len(rows)))
        return codes
