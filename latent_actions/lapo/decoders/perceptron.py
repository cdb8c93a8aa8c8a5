"""From continuous features to real actions, with many labels: one perceptron for choices, and one for a `Box`."""

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.features import Source, Transitions
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.nn.inputs import Standardise, squashed
from latent_actions.nn.layers import mlp, zeroed
from latent_actions.spaces import ActionSpec
from latent_actions.training import Schedule, Trainer

FEWEST_STEPS, MOST_STEPS, LABELS_A_STEP = 400, 3000, 10
MANY_LABELS = 400
"""With fewer, a network seldom beats a Gaussian process on hundreds of features."""
SPARSITY = 5.0


class ClassifierDecoder(Decoder):
    """A perceptron whose group lasso drops the features that tell nothing, which a few labels could not do alone."""

    title, conditions_on = "sparse perceptron", "transition"

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__(latent_size, n_features, spec)
        self.standardise, self.layers = Standardise(n_features), mlp(n_features, 64, spec.size)

    @classmethod
    def suits(cls, source: Source, spec: ActionSpec) -> bool:
        return isinstance(source, LatentActionModel | Transitions) and not spec.continuous

    @classmethod
    def is_promising(cls, source: Source, labels: int) -> bool:
        return labels >= MANY_LABELS or getattr(source, "repeats_observations", False)

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        outputs = self.spec.normalised(self.layers(squashed(self.standardise(features))))
        return outputs[:, None].expand(-1, latents.shape[1], -1)

    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        self.standardise.fit(features)
        seen = squashed(self.standardise(features))

        def loss(rows: np.ndarray) -> dict[str, Tensor]:
            lasso = torch.linalg.vector_norm(self.layers[0].weight, dim=0).sum()
            return {"loss": self.spec.loss(self.layers(seen[rows]), actions[rows]) + SPARSITY * lasso / len(actions)}

        schedule = Schedule(_steps(len(actions)), 128, 1e-2, weight_decay=0.1)
        trainer.fit("decoder/perceptron", self, loss, np.arange(len(actions)), schedule)


class RegressionDecoder(Decoder):
    """A perceptron beside a linear map, which carries what it has learned to states that no label shows."""

    title, conditions_on = "perceptron", "transition"

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__(latent_size, n_features, spec)
        self.standardise = Standardise(n_features)
        self.layers, self.shortcut = mlp(n_features, 128, spec.vector_size), nn.Linear(n_features, spec.vector_size)
        zeroed(self.layers[-1])

    @classmethod
    def suits(cls, source: Source, spec: ActionSpec) -> bool:
        return isinstance(source, LatentActionModel | Transitions) and not spec.categorical

    @classmethod
    def is_promising(cls, source: Source, labels: int) -> bool:
        return labels >= MANY_LABELS

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        outputs = self.spec.outputs_near(self._regress(self.standardise(features)))
        return outputs[:, None].expand(-1, latents.shape[1], -1)

    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        self.standardise.fit(features)
        seen = self.standardise(features)

        def loss(rows: np.ndarray) -> dict[str, Tensor]:
            return {"loss": self.spec.regression_loss(self._regress(seen[rows]), actions[rows])}

        schedule = Schedule(_steps(len(actions)), 256, 5e-3, weight_decay=0.05)
        trainer.fit("decoder/perceptron", self, loss, np.arange(len(actions)), schedule)

    def _regress(self, seen: Tensor) -> Tensor:
        return self.shortcut(seen) + self.layers(seen)


def _steps(labels: int) -> int:
    return min(MOST_STEPS, max(FEWEST_STEPS, labels // LABELS_A_STEP))
