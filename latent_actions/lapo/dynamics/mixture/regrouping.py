"""Deciding how many actions there are: merge, drop and split the codes of a mixture, without labels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from latent_actions.lapo.dynamics.base import RARE
from latent_actions.lapo.dynamics.mixture.density import TAIL, Mixture
from latent_actions.lapo.objectives import overlap
from latent_actions.nn.clustering import dense_centres

# Confusion above which two codes are one action: always; with no valley between them; in different regions.
COPIES, UNBROKEN, PIECES = 0.3, 0.08, 0.04
VALLEY, LITTLE_OVERLAP = 0.6, 0.25
SMALL, LOCAL = 0.05, 0.4
MISFIT = 2.0


@dataclass
class Groups:
    """N transitions under K codes: (N, K) posterior and prior, and (N, K, n) whitened residuals."""

    posterior: Tensor
    prior: Tensor
    residuals: Tensor

    def select(self, codes: Tensor) -> "Groups":
        return Groups(self.posterior[:, codes], self.prior[:, codes], self.residuals[:, codes])


@torch.no_grad()
def regroup(
    mixture: Mixture, state: Tensor, change: Tensor, *, settled: bool, split: bool, strict: bool = False
) -> None:
    """Until the experts have `settled`, only copies are merged. `strict` also drops small codes that fit badly."""
    fit = mixture(state, change)
    best = fit.residuals[torch.arange(len(state)), fit.log_joint.argmax(1)]
    groups = _drop_events(_merge(Groups(fit.log_joint.softmax(1), fit.log_prior.exp(), fit.residuals), settled))
    if strict:
        groups = _drop_misfits(groups, best.norm(dim=1) * fit.log_spread.exp())
    posterior, prior = groups.posterior, groups.prior
    if split:
        posterior, prior = _split(posterior, prior, best, mixture.capacity)
    order = posterior.sum(0).argsort(descending=True, stable=True)
    weights = (-2 * fit.log_spread).exp() / (TAIL + best.square().sum(1))
    mixture.assign(state, change, posterior[:, order], prior[:, order], weights)


def confusion(posterior: Tensor, prior: Tensor) -> Tensor:
    """(K, K) how much of the doubt between two codes, given the state, remains once the next state is seen too.

    Near 0 for different actions. Larger for copies of one action, and for its pieces where their regions meet.
    """

    def doubt(shares: Tensor) -> Tensor:
        first, second = shares[:, :, None], shares[:, None]
        return (first * second / (first + second + 1e-12)).sum(0)

    return (doubt(posterior) / (doubt(prior) + 1)).fill_diagonal_(0)


def _clumps(along: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """On a line from one centre (0) to another (1): the weight near the emptier centre, and that halfway."""
    near, between, far = (weights @ ((along - spot).abs() < 0.15).float() for spot in (0.0, 0.5, 1.0))
    return torch.minimum(near, far), between


def _valley_between(groups: Groups, j: int, k: int) -> bool:
    """Whether, where both codes are likely, few transitions end halfway between their predictions."""
    gap = groups.residuals[:, j] - groups.residuals[:, k]
    along = (groups.residuals[:, j] * gap).sum(1) / (gap.square().sum(1) + 1e-12)
    first, second = groups.prior[:, j], groups.prior[:, k]
    contested = first * second / (first + second + 1e-12).square()
    ends, between = _clumps(along, contested * (groups.posterior[:, j] + groups.posterior[:, k]))
    return bool(between < VALLEY * ends)


def _next_merge(groups: Groups, settled: bool) -> tuple[int, int] | None:
    confused, shared = confusion(groups.posterior, groups.prior).triu(), overlap(groups.prior)
    for flat in confused.flatten().argsort(descending=True, stable=True).tolist():
        j, k = divmod(flat, len(confused))
        if confused[j, k] <= (PIECES if settled else COPIES):
            break
        if confused[j, k] > COPIES or shared[j, k] < LITTLE_OVERLAP:
            return j, k
        if confused[j, k] > UNBROKEN and not _valley_between(groups, j, k):
            return j, k
    return None


def _merge(groups: Groups, settled: bool) -> Groups:
    while (pair := _next_merge(groups, settled)) is not None:
        j, k = pair
        share = groups.prior[:, k] / (groups.prior[:, j] + groups.prior[:, k] + 1e-12)
        groups.residuals[:, j].lerp_(groups.residuals[:, k], share[:, None])
        groups.posterior[:, j] += groups.posterior[:, k]
        groups.prior[:, j] += groups.prior[:, k]
        groups = groups.select(torch.arange(groups.prior.shape[1], device=share.device) != k)
    return groups


def _drop_events(groups: Groups) -> Groups:
    """An action can be taken almost anywhere. A small code tied to a few states is an event, such as a crash."""
    mass = groups.posterior.mean(0)
    reach = (groups.prior > 0.1 * mass).float().mean(0)
    return groups.select(((mass >= RARE) & ((mass >= SMALL) | (reach >= LOCAL))) | (mass == mass.max()))


def _drop_misfits(groups: Groups, errors: Tensor) -> Groups:
    """A small code whose transitions have far larger (N,) `errors` than is usual only gathers the others' misses."""
    mass, log_errors = groups.posterior.mean(0), (errors + 1e-12).log()
    excess = (log_errors - log_errors.mean()) @ groups.posterior / groups.posterior.sum(0)
    return groups.select((mass >= SMALL) | (excess.exp() < MISFIT) | (mass == mass.max()))


def _split(posterior: Tensor, prior: Tensor, residuals: Tensor, capacity: int) -> tuple[Tensor, Tensor]:
    """While there is room, split each code whose (N, n) residuals form two clumps with a valley between them."""
    least = RARE * len(residuals)
    for code in range(posterior.shape[1]):
        members = posterior[:, code] > 0.5
        if posterior.shape[1] == capacity or members.sum() < 2 * least + 20:
            continue
        first, second = dense_centres(residuals[members], 2)
        along = (residuals - first) @ (second - first) / ((second - first).square().sum() + 1e-12)
        ends, between = _clumps(along, members.float())
        if ends > 2 * between + least / 2:
            moved = posterior[:, code] * (along > 0.5)
            share = prior[:, code] * moved.sum() / posterior[:, code].sum()
            posterior, prior = torch.column_stack([posterior, moved]), torch.column_stack([prior, share])
            posterior[:, code] -= moved
            prior[:, code] -= share
    return posterior, prior
