"""σ as a small network."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from latent_actions.lapo.decoders.base import RESERVE, Decoder
from latent_actions.nn.inputs import Standardise
from latent_actions.nn.layers import mlp
from latent_actions.spaces import ActionSpec
from latent_actions.training import Schedule, Trainer

SCHEDULE = Schedule(500, 128, 5e-3, weight_decay=0.1)


class MlpDecoder(Decoder):
    """σ(a | â) for a vector latent."""

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__(latent_size, n_features, spec)
        self.standardise = Standardise(latent_size)
        self.layers = mlp(latent_size + n_features, 64, spec.size)

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        state = features[:, None].expand(-1, latents.shape[1], -1)
        return self.spec.normalised(self.layers(torch.cat([self.standardise(latents), state], 2)))

    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        self.standardise.fit(latents)
        targets = _with_reserve(self.spec.vectors(actions)) if self.spec.categorical else None

        def loss(rows: np.ndarray) -> dict[str, Tensor]:
            outputs = self(features[rows], latents[rows, None])[:, 0]
            if targets is None:
                return {"loss": self.spec.loss(outputs, actions[rows])}
            return {"loss": F.cross_entropy(outputs, targets[rows], label_smoothing=RESERVE)}

        trainer.fit("decoder", self, loss, np.arange(len(actions)), SCHEDULE)


class StateDecoder(MlpDecoder):
    """σ(a | x, â), which copes with codes whose meaning depends on the state."""

    conditions_on = "state"


def _with_reserve(shown: Tensor) -> Tensor:
    return F.normalize(shown + RESERVE * F.normalize((shown.sum(0) == 0).float(), p=1, dim=0), p=1, dim=1)
