"""The candidates that a contest kept."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.labelling.candidates import KINDS, Candidate
from latent_actions.lapo.labelling.views import TRANSITION, Source, Views, transitions_for
from latent_actions.spaces import ActionSpec


class Blend(nn.Module):
    """A weighted mean of its members' probabilities. Stage 1's models are among its `sources`, and are stored apart."""

    def __init__(self, members: Sequence[Candidate], weights: Sequence[float], sources: Mapping[str, Source]) -> None:
        super().__init__()
        self.members, self.weights, self.sources = nn.ModuleList(members), list(weights), dict(sources)
        self.transitions = sources.get(TRANSITION)

    def probabilities(self, views: Views, rows: np.ndarray | None = None) -> Tensor:
        rows = np.arange(len(views.data)) if rows is None else rows
        members: Any = self.members
        parts = [
            weight * member.probabilities(views, rows) for member, weight in zip(members, self.weights, strict=True)
        ]
        return sum(parts[1:], parts[0])

    def to_json(self) -> list[dict[str, Any]]:
        members: Any = self.members
        return [
            {"kind": member.kind, "source": member.source, "weight": weight, "sizes": member.sizes}
            for member, weight in zip(members, self.weights, strict=True)
        ]

    @classmethod
    def from_json(
        cls, content: Sequence[Mapping[str, Any]], models: Mapping[str, LatentActionModel], spec: ActionSpec
    ) -> "Blend":
        """To be filled with stored weights."""
        sources: dict[str, Source] = {**models, **transitions_for(next(iter(models.values())))}
        members = [KINDS[one["kind"]](one["source"], sources[one["source"]], spec, **one["sizes"]) for one in content]
        return cls(members, [one["weight"] for one in content], sources)
