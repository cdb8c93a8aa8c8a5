"""The interface of a decoder."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
from torch import Tensor, nn

from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.features import Features, Source
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.settings import Settings
from latent_actions.spaces import ActionSpec
from latent_actions.training import Trainer, in_batches

RESERVE = 0.02
"""The probability kept for actions that the labels never show, so that fine-tuning can still find them."""
BATCH = 2048


@dataclass(frozen=True)
class TrainingSet:
    """What a decoder may learn from.

    Attributes:
        labelled, unlabelled: The features of `labels.data`, and of the recordings.
        power: The inverse temperature of the latent policy, if the agent is to act through the decoder.
    """

    trainer: Trainer
    settings: Settings
    labels: Labels
    labelled: Features
    unlabelled: Features
    power: float = 1

    def __getitem__(self, chosen: np.ndarray) -> "TrainingSet":
        return replace(self, labels=self.labels[chosen])


class Decoder(nn.Module):
    """From a transition to a distribution over the real actions of `spec`. Subclass it with `forward` and `fit`.

    One that needs more than a source's features and latents overrides `build`, `learn` or `estimate`.
    """

    registry: ClassVar = DECODERS
    title: ClassVar[str] = ""
    """What the verdict calls it. By default, its name."""
    conditions_on: ClassVar[Literal["latent", "state", "transition"]] = "latent"
    """What its `features` are: none, the policy's, or the inverse dynamics model's. An agent cannot have the last
    while it acts, so such a decoder labels the recordings, and a policy clones those labels."""
    needs_codes: ClassVar[bool] = False
    """Whether the latent must be categorical."""
    slow: ClassVar[bool] = False
    """Whether to leave it out of the rounds of exploration, which only need a policy to explore with."""
    tried_below: ClassVar[float] = 0.99
    """The cross-validation passes over it once an earlier decoder has this score."""

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__()
        self.n_features, self.spec = n_features, spec

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        """(B, F) and (B, M, L) → (B, M, spec.size) normalised outputs for `spec.distribution`: log-probabilities."""
        raise NotImplementedError

    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        """On (N, F), (N, L) and the N labels. `power` is the inverse temperature of the policy before it."""
        raise NotImplementedError

    @classmethod
    def suits(cls, source: Source, spec: ActionSpec) -> bool:
        """Whether it can tell these actions from this source."""
        return isinstance(source, LatentActionModel) and (source.categorical or not cls.needs_codes)

    @classmethod
    def is_promising(cls, source: Source, labels: int) -> bool:
        """Whether "auto" should try it on a source that it suits."""
        return True

    @classmethod
    def sizes_for(cls, source: str, training: TrainingSet) -> dict[str, Any]:
        """The keywords of `build`, as JSON."""
        width = training.labelled(source, training.labels.rows[:1])[0].shape[1]
        return {"width": 0 if cls.conditions_on == "latent" else width}

    @classmethod
    def build(cls, source: Any, spec: ActionSpec, **sizes: Any) -> "Decoder":
        """With all of its parameters and buffers, to be trained or to be filled with stored ones."""
        return cls(source.latent_size, sizes["width"], spec)

    def learn(self, source: str, training: TrainingSet) -> None:
        features, latents = training.labelled(source, training.labels.rows)
        self.fit(training.trainer, features[:, : self.n_features], latents, training.labels.actions, training.power)

    def estimate(self, source: str, data: Features, rows: np.ndarray) -> Tensor:
        """(len(rows), spec.vector_size) `spec.vectors` of the actions: probabilities, or values from -1 to 1."""
        features, latents = data(source, rows)

        def outputs(batch: np.ndarray) -> Tensor:
            return self(features[batch, : self.n_features], latents[batch, None])[:, 0]

        return self.as_vectors(in_batches(outputs, np.arange(len(rows)), BATCH))

    def as_vectors(self, outputs: Tensor) -> Tensor:
        spec = self.spec
        return spec.vectors(spec.distribution(outputs).mode) if spec.continuous else spec.normalised(outputs).exp()
