"""Decoders that are fitted, each with its source, and their weighted mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder, TrainingSet
from latent_actions.lapo.decoders.features import OBSERVATIONS, TRANSITION, Features, Source
from latent_actions.spaces import ActionSpec


@dataclass(frozen=True)
class Choice:
    """A kind of decoder, and the name of the source that it reads."""

    kind: type[Decoder]
    source: str

    @property
    def title(self) -> str:
        inputs = "latent actions" if self.kind.conditions_on == "latent" else "features"
        on = {OBSERVATIONS: "", TRANSITION: " on the state and its change"}
        return (self.kind.title or DECODERS.name_of(self.kind)) + on.get(
            self.source, f" on the {inputs} of {self.source}"
        )

    def fitted(self, training: TrainingSet) -> "Member":
        trainer, sizes = training.trainer, self.kind.sizes_for(self.source, training)
        with trainer.seeded("decoder/weights"):
            decoder = self.kind.build(training.labelled.sources[self.source], training.labels.spec, **sizes)
            decoder.to(trainer.device).learn(self.source, training)
        return Member(decoder.eval(), self.source, sizes)


@dataclass(frozen=True)
class Member:
    """A fitted decoder. `sizes` builds it again."""

    decoder: Decoder
    source: str
    sizes: Mapping[str, Any]

    def estimate(self, data: Features, rows: np.ndarray) -> Tensor:
        return self.decoder.estimate(self.source, data, rows)


class Ensemble(nn.Module):
    """The weighted mean of its members' estimates, of which there may be just one.

    Stage 1's models are among its `sources`, and are stored apart.
    """

    def __init__(self, weighted: Sequence[tuple[Member, float]], sources: Mapping[str, Source]) -> None:
        super().__init__()
        self.weighted, self.sources, self.spec = list(weighted), dict(sources), weighted[0][0].decoder.spec
        self.members = nn.ModuleList(member.decoder for member, _ in weighted)
        self.transitions = sources[TRANSITION] if self.reads(TRANSITION) else None

    def reads(self, source: str) -> bool:
        return any(member.source == source for member, _ in self.weighted)

    def actions(self, data: Features, rows: np.ndarray) -> Tensor:
        """The most likely ones, in their stored form."""
        parts = [weight * member.estimate(data, rows) for member, weight in self.weighted]
        return self.spec.nearest(torch.stack(parts).sum(0))

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"kind": DECODERS.name_of(type(one.decoder)), "source": one.source, "weight": weight, "sizes": one.sizes}
            for one, weight in self.weighted
        ]

    @classmethod
    def from_json(
        cls, content: Sequence[Mapping[str, Any]], sources: Mapping[str, Source], spec: ActionSpec
    ) -> "Ensemble":
        """To be filled with stored weights."""

        def member(kind: str, source: str, sizes: Mapping[str, Any]) -> Member:
            return Member(DECODERS[kind].build(sources[source], spec, **sizes), source, sizes)

        return cls([(member(one["kind"], one["source"], one["sizes"]), one["weight"]) for one in content], sources)
