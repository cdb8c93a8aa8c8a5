"""Choosing centres among shuffled points."""

import torch
from torch import Tensor
from torch.nn import functional as F

CANDIDATES, JUDGES = 400, 4000


def dense_centres(points: Tensor, count: int) -> Tensor:
    """Greedily choose `count` of the `points`, under a cost that grows so slowly that outliers barely count."""
    candidates = points[:CANDIDATES]
    costs = torch.log1p(torch.cdist(candidates, points[:JUDGES]).square() / 4)
    best, chosen = costs.amax(0), []
    for _ in range(count):
        chosen.append(int(torch.minimum(costs, best).sum(1).argmin()))
        best = torch.minimum(best, costs[chosen[-1]])
    return candidates[chosen]


def k_means(points: Tensor, count: int, iterations: int = 20) -> Tensor:
    centres = dense_centres(points, count)
    for _ in range(iterations):
        members = F.one_hot(torch.cdist(points, centres).argmin(1), count).float().T
        sizes = members.sum(1, keepdim=True)
        centres = torch.where(sizes > 0, members @ points / sizes.clamp(min=1), centres)
    return centres
