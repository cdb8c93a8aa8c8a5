"""A semi-supervised decoder."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from latent_actions.lapo import objectives
from latent_actions.lapo.decoders.base import Decoder, TrainingSet
from latent_actions.lapo.decoders.features import Source
from latent_actions.lapo.dynamics.base import FeatureLayout
from latent_actions.nn.layers import mlp
from latent_actions.spaces import ActionSpec
from latent_actions.training import Schedule, in_runs

WIDTH, UNLABELLED, RUN, MOST_STEPS, SPARSITY = 64, 4000, 8, 2500, 2.0


class JointDecoder(Decoder):
    """Stage 1 with the actions for codes: q is fitted to the labels, and to Problem (1) on the recordings."""

    title, conditions_on, slow = "semi-supervised perceptron", "transition", True

    def __init__(self, layout: FeatureLayout, n_features: int, spec: ActionSpec) -> None:
        super().__init__(0, n_features, spec)
        self.context, self.outcome = layout.context, layout.outcome
        # A group has a variance of about 1, and a network learns best if each of its inputs has.
        self.gain = (n_features / len(layout.groups)) ** 0.25
        self.inverse = mlp(n_features, WIDTH, spec.size)
        self.dynamics = mlp(self.context, WIDTH, (1 + spec.size) * self.outcome)

    @classmethod
    def suits(cls, source: Source, spec: ActionSpec) -> bool:
        return spec.categorical and getattr(source, "layout", None) is not None

    @classmethod
    def build(cls, source: Any, spec: ActionSpec, **sizes: Any) -> Decoder:
        return cls(source.layout, sizes["width"], spec)

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        return self.inverse(self.gain * features).log_softmax(1)[:, None].expand(-1, latents.shape[1], -1)

    def learn(self, source: str, training: TrainingSet) -> None:
        labels, trainer = training.labels, training.trainer
        known = self.gain * training.labelled(source, labels.rows)[0]
        rows = in_runs(np.arange(len(training.unlabelled.data)), UNLABELLED, RUN, trainer.rng("decoder/joint"))
        others = self.gain * training.unlabelled(source, rows)[0]

        def loss(batch: np.ndarray) -> dict[str, Tensor]:
            chosen = batch % len(known)
            features = torch.cat([known[chosen], others[batch % len(others)]])
            supervised, logits = self.inverse(features).chunk(2)
            changes = self.dynamics(features[:, : self.context]).unflatten(1, (-1, self.outcome))
            outcome = features[:, self.context : self.context + self.outcome]
            errors = (objectives.squared_error(changes[:, :1] + changes[:, 1:], outcome) + 0.01).log()
            posterior = torch.cat([F.one_hot(labels.actions[chosen], logits.shape[1]), logits.softmax(1)])
            problem = objectives.problem_1((posterior * errors).sum(1).mean(), logits, training.settings.beta).mean()
            lasso = torch.linalg.vector_norm(self.inverse[0].weight, dim=0).mean() * self.gain**-4 * features.shape[1]
            decoding = F.cross_entropy(supervised, labels.actions[chosen], label_smoothing=0.02)
            return {"loss": decoding + problem / 2 + SPARSITY * lasso / len(known), "decoding": decoding}

        schedule = Schedule(min(MOST_STEPS, 500 + len(known) // 8), 64, 1e-2, weight_decay=0.1)
        trainer.fit("decoder/joint", self, loss, np.arange(8 * max(len(known), len(others))), schedule)
