"""σ(a | â) as counts."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.lapo.decoders.base import RESERVE, Decoder
from latent_actions.spaces import ActionSpec
from latent_actions.training import Trainer

PSEUDO_COUNT = 0.1


class TableDecoder(Decoder):
    """σ(a | â) for a categorical latent: a row of probabilities for each code, or else its mean action."""

    needs_codes = True

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__(latent_size, n_features, spec)
        self.logits = nn.Parameter(torch.zeros(latent_size, spec.size))

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        return latents @ self.spec.normalised(self.logits)

    @torch.no_grad()
    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        if not self.spec.categorical:
            vectors = self.spec.vectors(actions)
            means = (latents.T @ vectors + PSEUDO_COUNT * vectors.mean(0)) / (latents.sum(0)[:, None] + PSEUDO_COUNT)
            self.logits.copy_(self.spec.outputs_near(means))
            return
        counts = latents.T @ F.one_hot(actions, self.logits.shape[1]).float()
        unseen = (counts.sum(0) == 0).float()
        # By elimination, a code that no label fell on most likely stands for an action that no label shows.
        guess = F.normalize(unseen + 0.1, p=1, dim=0)
        table = F.normalize(counts**power + PSEUDO_COUNT * guess, p=1, dim=1) + RESERVE * F.normalize(
            unseen, p=1, dim=0
        )
        self.logits.copy_(table.log())
        trainer.log("decoder", {"accuracy": counts.amax(1).sum().item() / len(actions)})
