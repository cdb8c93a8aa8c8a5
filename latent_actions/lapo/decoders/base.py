"""Stage 3: the head σ from latent actions to real ones."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.nn.frames import Standardise
from latent_actions.nn.layers import mlp
from latent_actions.training import Schedule, Trainer

DecoderKind = Literal["table", "mlp", "state"]
PSEUDO_COUNT = 0.1
RESERVE = 0.02
"""The probability kept for actions that the labels never show, so that fine-tuning can still find them."""
SCHEDULE = Schedule(500, 128, 5e-3, weight_decay=0.1)
REFITTING = Schedule(50, 128, 2e-3)
PRIOR_STEPS = 4.0
"""In refitting, every action is taken to have had the usual outcomes this often."""


class TableDecoder(nn.Module):
    """σ(a | â) for a categorical latent: a row of probabilities for each code."""

    def __init__(self, n_codes: int, n_actions: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(n_codes, n_actions))

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        """The policy's (B, F) features and (B, M, L) latents → (B, M, actions) log-probabilities."""
        return latents @ self.logits.log_softmax(1)

    @torch.no_grad()
    def learn(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        """The counts are raised to `power`."""
        counts = latents.T @ F.one_hot(actions, self.logits.shape[1]).float()
        unseen = (counts.sum(0) == 0).float()
        # By elimination, a code that no label fell on most likely stands for an action that no label shows.
        guess = F.normalize(unseen + 0.1, p=1, dim=0)
        table = F.normalize(counts**power + PSEUDO_COUNT * guess, p=1, dim=1) + RESERVE * F.normalize(
            unseen, p=1, dim=0
        )
        self.logits.copy_(table.log())
        trainer.log("decoder", {"accuracy": counts.amax(1).sum().item() / len(actions)})

    @torch.no_grad()
    def refit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor) -> None:
        """Weigh each action by how reliably it brought the code about.

        Counting, as `learn` does, would give every code to the actions that the agent happens to take most.
        """
        counts = latents.T @ F.one_hot(actions, self.logits.shape[1]).float()
        reliability = (counts + PRIOR_STEPS * latents.mean(0)[:, None] + 1e-3) / (counts.sum(0) + PRIOR_STEPS)
        unseen = counts.sum(1, keepdim=True) < PRIOR_STEPS
        self.logits.copy_((self.logits + reliability.log().masked_fill(unseen, 0)).log_softmax(1))


class NetworkDecoder(nn.Module):
    """σ(a | â) for a vector latent or, with `n_features`, σ(a | x, â) for any."""

    def __init__(self, latent_size: int, n_actions: int, n_features: int = 0) -> None:
        super().__init__()
        self.n_actions, self.n_features = n_actions, n_features
        self.standardise = Standardise(latent_size)
        self.layers = mlp(latent_size + n_features, 64, n_actions)

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        state = features[:, None, : self.n_features].expand(-1, latents.shape[1], -1)
        return self.layers(torch.cat([self.standardise(latents), state], 2)).log_softmax(2)

    def learn(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor) -> None:
        self.standardise.fit(latents)
        self.refit(trainer, features, latents, actions, SCHEDULE)

    def refit(
        self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, schedule: Schedule = REFITTING
    ) -> None:
        shown = F.one_hot(actions, self.n_actions).float()
        targets = F.normalize(shown + RESERVE * F.normalize((shown.sum(0) == 0).float(), p=1, dim=0), p=1, dim=1)

        def loss(rows: np.ndarray) -> dict[str, Tensor]:
            logits = self(features[rows], latents[rows, None])[:, 0]
            return {"loss": F.cross_entropy(logits, targets[rows], label_smoothing=RESERVE)}

        trainer.fit("decoder", self, loss, np.arange(len(actions)), schedule)


def decoder_for(kind: DecoderKind, latent_size: int, n_actions: int, n_features: int) -> TableDecoder | NetworkDecoder:
    if kind == "table":
        return TableDecoder(latent_size, n_actions)
    return NetworkDecoder(latent_size, n_actions, n_features if kind == "state" else 0)
