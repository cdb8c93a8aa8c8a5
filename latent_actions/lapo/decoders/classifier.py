"""From an inverse dynamics model's features to several choices at once."""

import numpy as np
import torch
from torch import Tensor

from latent_actions.lapo.decoders.base import Decoder
from latent_actions.nn.inputs import Standardise, squashed
from latent_actions.nn.layers import mlp
from latent_actions.spaces import ActionSpec
from latent_actions.training import Schedule, Trainer

FEWEST_STEPS, MOST_STEPS, LABELS_A_STEP = 500, 3000, 10
SPARSITY = 5.0


class ClassifierDecoder(Decoder):
    """A perceptron whose group lasso drops the features that tell nothing, which a few labels could not do alone."""

    conditions_on = "transition"

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__(latent_size, n_features, spec)
        self.standardise, self.layers = Standardise(n_features), mlp(n_features, 64, spec.size)

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        outputs = self.spec.normalised(self.layers(squashed(self.standardise(features))))
        return outputs[:, None].expand(-1, latents.shape[1], -1)

    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        self.standardise.fit(features)

        def loss(rows: np.ndarray) -> dict[str, Tensor]:
            lasso = torch.linalg.vector_norm(self.layers[0].weight, dim=0).sum()
            error = self.spec.loss(self(features[rows], latents[rows, None])[:, 0], actions[rows])
            return {"loss": error + SPARSITY * lasso / len(actions)}

        steps = min(MOST_STEPS, max(FEWEST_STEPS, len(actions) // LABELS_A_STEP))
        trainer.fit("decoder/head", self, loss, np.arange(len(actions)), Schedule(steps, 128, 1e-2, weight_decay=0.1))
