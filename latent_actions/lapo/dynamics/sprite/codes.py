"""From pushes and effects to a few codes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from latent_actions.lapo.dynamics.base import UNUSED
from latent_actions.lapo.dynamics.sprite.painter import EFFECT
from latent_actions.lapo.dynamics.sprite.pushes import RARE, modes
from latent_actions.nn.clustering import k_means

TRIED_EFFECTS, MOST_EFFECTS = 8, 3
EXPLAINED = 0.4
"""The share of its transitions' error that an effect must remove to earn a code."""
EFFECT_GAP = 4.0
"""An effect counts for as much as a push of this many times the resolution."""


class Codes(nn.Module):
    """A code is a push and an effect. Codes share a push only at rest, where actions that move nothing end up."""

    pushes: Tensor
    effects: Tensor
    resolution: Tensor
    count: Tensor

    def __init__(self, n_codes: int) -> None:
        super().__init__()
        self.register_buffer("pushes", torch.zeros(n_codes, 2))
        self.register_buffer("effects", torch.zeros(n_codes, EFFECT))
        self.register_buffer("resolution", torch.ones(2))
        self.register_buffer("count", torch.tensor(1))

    def forward(self, pushes: Tensor, effects: Tensor) -> Tensor:
        """(B, n_codes) logits: the push picks a group of codes, and the effect one within it."""
        live = torch.arange(len(self.pushes), device=pushes.device) < self.count
        by_push = -((pushes[:, None] - self.pushes) / self.resolution).square().sum(2)
        by_effect = -2 * (effects[:, None] - self.effects).square().sum(2)
        grouped = (self.pushes[:, None] == self.pushes).all(2) & live
        within = by_effect - by_effect[:, None].masked_fill(~grouped, UNUSED).logsumexp(2)
        logits = (by_push + within).masked_fill(~live, -torch.inf)
        return logits.log_softmax(1).clamp(min=UNUSED)

    def need_effects(self) -> bool:
        """Whether any codes share a push."""
        return len(self.pushes[: self.count].unique(dim=0)) < int(self.count)

    def coordinates(self, pushes: Tensor, effects: Tensor) -> Tensor:
        """(B, 2 + codes) the push and, at rest, how far the effect goes from the usual one to each code's own."""
        centres, count = self.pushes[: self.count], int(self.count)
        firsts = (centres[:, None] == centres).all(2).byte().argmax(1)
        usual, nearest = (
            self.effects[firsts],
            torch.cdist(pushes / self.resolution, centres / self.resolution).argmin(1),
        )
        directions = self.effects[:count] - usual
        along = ((effects[:, None] - usual) * directions).sum(2) / (directions.square().sum(1) + 1e-12)
        return torch.cat([pushes / self.resolution, EFFECT_GAP * along * (firsts[nearest, None] == firsts)], 1)

    @torch.no_grad()
    def fit(
        self, pushes: Tensor, effects: Tensor, resolution: Tensor, error: Callable[[Tensor, Tensor], Tensor]
    ) -> None:
        """`error` takes the indices of some transitions and one effect, and gives their errors under it."""
        self.resolution.copy_(resolution)
        peaks = modes(pushes / resolution, len(self.pushes))
        nearest = torch.cdist(pushes / resolution, peaks).argmin(1)
        usual = [effects[nearest == code].sum(0) / (nearest == code).sum().clamp(min=1) for code in range(len(peaks))]
        rest = int(peaks.norm(dim=1).argmin())
        resting = (nearest == rest).nonzero()[:, 0]
        room = min(MOST_EFFECTS, len(self.pushes) - len(peaks))
        extra: list[Tensor] = []
        if len(resting) >= 4 * TRIED_EFFECTS:
            usual[rest] = effects[resting].median(0).values
            extra = _distinct_effects(effects, resting, usual[rest], error)[:room]
        self.count.fill_(len(peaks) + len(extra))
        self.pushes[: self.count] = torch.cat([peaks, peaks[rest].expand(len(extra), -1)]) * resolution
        self.effects[: self.count] = torch.stack([*usual, *extra])


def _distinct_effects(
    effects: Tensor, resting: Tensor, usual: Tensor, error: Callable[[Tensor, Tensor], Tensor]
) -> list[Tensor]:
    """Clusters of effects that each predict their own transitions much better than those kept so far do."""
    centres = k_means(effects[resting], TRIED_EFFECTS)
    clusters, kept = torch.cdist(effects[resting], centres).argmin(1), [usual]
    least_gain = error(resting, usual).mean() / 2
    for cluster in clusters.bincount().argsort(descending=True, stable=True):
        members = resting[clusters == cluster]
        if len(members) >= RARE * len(effects):
            before = torch.stack([error(members, effect) for effect in kept]).amin(0).mean()
            if before - error(members, centres[cluster]).mean() > max(EXPLAINED * before, least_gain):
                kept.append(centres[cluster])
    return kept[1:]
