"""From an inverse dynamics model's continuous features to real actions, with few labels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.lapo.decoders.base import Decoder
from latent_actions.nn.inputs import Standardise
from latent_actions.spaces import ActionSpec
from latent_actions.training import Schedule, Trainer, doubles

SUPPORT = 512
SCHEDULE = Schedule(120, 1, 0.1)
FAR = 4.0
"""Features are cut off at this many deviations."""


class GaussianProcessDecoder(Decoder):
    """Gaussian-process regression on one-hot actions, which weighs each feature by what it tells about them.

    The kernel adds two radial terms, each with its own relevance for every feature, to one for sharing a latent.
    So a code passes its labels to all of its transitions, and the features tell apart what the code has joined.
    """

    conditions_on = "transition"
    schedule, tuned_on = SCHEDULE, SUPPORT
    support: Tensor
    weights: Tensor

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__(latent_size, n_features, spec)
        self.standardise = Standardise(n_features)
        self.log_relevance = nn.Parameter(torch.zeros(2, n_features))
        self.log_variances = nn.Parameter(torch.tensor([-4.0, -4.0, -4.0, -3.5]))
        self.register_buffer("support", torch.zeros(SUPPORT, n_features + latent_size))
        self.register_buffer("weights", torch.zeros(SUPPORT, spec.size))

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        estimates = [
            self._kernel(self._points(features, one), self.support) @ self.weights for one in latents.unbind(1)
        ]
        return torch.stack(estimates, 1).clamp(min=1e-6).log().log_softmax(2)

    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        self._fit_scales(features)
        points, targets = self._points(features, latents), F.one_hot(actions, self.weights.shape[1]).float()
        chosen = trainer.rng("head").permutation(len(points))[:SUPPORT]
        support, some = points[chosen], chosen[: self.tuned_on]

        def loss(_: np.ndarray) -> dict[str, Tensor]:
            root = torch.linalg.cholesky(
                self._kernel(points[some], points[some]) + self._noise() * torch.eye(len(some)).to(points)
            )
            fit = torch.linalg.solve_triangular(root, targets[some], upper=False).square().sum() / 2
            negative_log_likelihood = fit + targets.shape[1] * root.diagonal().log().sum()
            return {"loss": (negative_log_likelihood + self.log_relevance.square().sum() / 2) / len(some)}

        trainer.fit("decoder/head", self, loss, np.arange(1), self.schedule)
        with torch.no_grad():  # Labels beyond the support count too, as in the subset of regressors.
            cross, own = doubles(self._kernel(points, support)), doubles(self._kernel(support, support))
            normal = cross.T @ cross + doubles(self._noise()) * (own + 1e-4 * doubles(torch.eye(len(chosen))))
            self.support[: len(chosen)] = support
            self.weights[: len(chosen)] = torch.linalg.solve(normal, cross.T @ doubles(targets)).to(self.weights)

    @torch.no_grad()
    def leave_one_out_accuracy(self, features: Tensor, latents: Tensor, actions: Tensor) -> float:
        """How often a label is guessed from all the others, in closed form."""
        points, actions = self._points(features, latents)[:SUPPORT], actions[:SUPPORT]
        targets = F.one_hot(actions, self.weights.shape[1]).float()
        precision = (self._kernel(points, points) + self._noise() * torch.eye(len(points)).to(points)).inverse()
        guesses = targets - precision @ targets / precision.diagonal()[:, None]
        return (guesses.argmax(1) == actions).float().mean().item()

    def _fit_scales(self, features: Tensor) -> None:
        self.standardise.fit(features)

    def _relevance(self) -> Tensor:
        return self.log_relevance.exp() / self.n_features**0.5

    def _points(self, features: Tensor, latents: Tensor) -> Tensor:
        return torch.cat([self.standardise(features).clamp(-FAR, FAR), F.normalize(latents)], 1)

    def _noise(self) -> Tensor:
        return self.log_variances[3].exp() + 1e-3

    def _kernel(self, left: Tensor, right: Tensor) -> Tensor:
        count, variances = self.n_features, self.log_variances.exp()
        scales = self._relevance()[:, None] * left.new_tensor([0.5, 1.5])[:, None, None]
        a, b = left[:, :count] * scales, right[:, :count] * scales
        distances = a.square().sum(2)[..., None] + b.square().sum(2)[:, None] - 2 * a @ b.mT
        radial = (variances[:2, None, None] * (-distances / 2).exp()).sum(0)
        return radial + variances[2] * left[:, count:] @ right[:, count:].T + 0.01


class GroupedProcess(GaussianProcessDecoder):
    """With one scale and one relevance for each run of features in `groups`. It is tuned in a third of the time."""

    schedule, tuned_on = Schedule(60, 1, 0.2), 256
    members: Tensor

    def __init__(self, latent_size: int, groups: Sequence[int], spec: ActionSpec) -> None:
        super().__init__(latent_size, sum(groups), spec)
        self.log_relevance = nn.Parameter(torch.zeros(2, len(groups)))
        self.register_buffer("members", torch.arange(len(groups)).repeat_interleave(torch.tensor(groups)), False)

    def _fit_scales(self, features: Tensor) -> None:
        variances = features.new_zeros(self.log_relevance.shape[1]).index_add_(
            0, self.members, features.var(0, correction=0)
        )
        self.standardise.mean.copy_(features.mean(0))
        self.standardise.scale.copy_(torch.where(variances > 1e-12, variances, 1).sqrt()[self.members])

    def _relevance(self) -> Tensor:
        return self.log_relevance.exp()[:, self.members] / self.log_relevance.shape[1] ** 0.5
