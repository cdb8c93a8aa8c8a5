"""From continuous features to real actions, with few labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.features import Source, Transitions
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.nn.inputs import Standardise, squashed
from latent_actions.spaces import ActionSpec
from latent_actions.training import Schedule, Trainer, doubles

SUPPORT, TUNED_ON = 512, 256
"""Continuous actions have twice the support. Stored weights depend on it."""
SCHEDULE = Schedule(40, 1, 0.3)
FAR = 4.0
"""For a choice among actions, features are cut off at this many deviations."""


class GaussianProcessDecoder(Decoder):
    """Gaussian-process regression on `spec.vectors`, which weighs each feature by what it tells about the actions.

    For a choice, the kernel adds two radial terms to one for sharing a latent action. So a code passes its labels to
    all of its transitions, and the features tell apart what the code has joined. For continuous actions it adds a
    Matérn term to a linear one, which holds in states that no label shows.

    Args:
        groups: The sizes of the runs of features that share one scale and one relevance. By default none do.
    """

    title, conditions_on = "Gaussian process", "transition"
    members: Tensor
    support: Tensor
    weights: Tensor

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec, groups: Sequence[int] = ()) -> None:
        super().__init__(latent_size, n_features, spec)
        sizes, count = torch.tensor(groups or [1] * n_features), SUPPORT * (1 + spec.continuous)
        self.standardise = Standardise(n_features)
        self.log_relevance = nn.Parameter(torch.zeros(2, len(sizes)))
        self.log_variances = nn.Parameter(torch.tensor([-2.0, -1, -5] if spec.continuous else [-4.0, -4, -4, -3.5]))
        self.register_buffer("members", torch.arange(len(sizes)).repeat_interleave(sizes), persistent=False)
        self.register_buffer("support", torch.zeros(count, n_features + latent_size * (not spec.continuous)))
        self.register_buffer("weights", torch.zeros(count, spec.vector_size))

    @classmethod
    def suits(cls, source: Source, spec: ActionSpec) -> bool:
        return isinstance(source, LatentActionModel | Transitions)

    @classmethod
    def build(cls, source: Any, spec: ActionSpec, **sizes: Any) -> Decoder:
        grouped = source.layout and sizes.get("grouped", True)
        return cls(source.latent_size, sizes["width"], spec, source.layout.groups if grouped else ())

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        used = self.weights.any(1)
        points = (self._points(features, latent) for latent in latents.unbind(1))
        estimates = [self._kernel(one, self.support[used]) @ self.weights[used] for one in points]
        return self.spec.outputs_near(torch.stack(estimates, 1))

    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        self._fit_scales(features)
        points, targets = self._points(features, latents), self.spec.vectors(actions)
        chosen = trainer.rng("head").permutation(len(points))[: len(self.support)]
        some, wanted = points[chosen[:TUNED_ON]], targets[chosen[:TUNED_ON]]

        def loss(_: np.ndarray) -> dict[str, Tensor]:
            root = torch.linalg.cholesky(self._covariance(some))
            fit = torch.linalg.solve_triangular(root, wanted, upper=False).square().sum() / 2
            negative_log_likelihood = fit + wanted.shape[1] * root.diagonal().log().sum()
            prior = self.log_relevance.square().sum() / (4 if self.spec.continuous else 2)
            return {"loss": (negative_log_likelihood + prior) / len(some)}

        trainer.fit("decoder/gaussian process", self, loss, np.arange(1), SCHEDULE)
        with torch.no_grad():  # Labels beyond the support count too, as in the subset of regressors.
            support = points[chosen]
            cross, own = doubles(self._kernel(points, support)), self._kernel(support, support)
            normal = cross.T @ cross + doubles(self._noise(own)) * (doubles(own) + 1e-4 * doubles(torch.eye(len(own))))
            self.support[: len(chosen)] = support
            self.weights[: len(chosen)] = torch.linalg.solve(normal, cross.T @ doubles(targets)).to(self.weights)

    @torch.no_grad()
    def leave_one_out(self, features: Tensor, latents: Tensor, actions: Tensor) -> Tensor:
        """Each label's vector as it is estimated from all the others, in closed form."""
        targets, precision = self.spec.vectors(actions), self._covariance(self._points(features, latents)).inverse()
        return targets - precision @ targets / precision.diagonal()[:, None]

    def _fit_scales(self, features: Tensor) -> None:
        variances = features.new_zeros(self.log_relevance.shape[1])
        variances.index_add_(0, self.members, features.var(0, correction=0))
        self.standardise.mean.copy_(features.mean(0))
        self.standardise.scale.copy_(torch.where(variances > 1e-12, variances, 1).sqrt()[self.members])

    def _points(self, features: Tensor, latents: Tensor) -> Tensor:
        seen = self.standardise(features)
        return squashed(seen) if self.spec.continuous else torch.cat([seen.clamp(-FAR, FAR), F.normalize(latents)], 1)

    def _covariance(self, points: Tensor) -> Tensor:
        kernel = self._kernel(points, points)
        return kernel + self._noise(kernel) * torch.eye(len(points), device=points.device)

    def _noise(self, kernel: Tensor) -> Tensor:
        """Its floor grows with the kernel, so that single precision can always factorise their sum."""
        floor = 1e-4 if self.spec.continuous else 1e-3
        return self.log_variances[-1].exp() + floor * (1 + kernel.diagonal().mean().detach())

    def _kernel(self, left: Tensor, right: Tensor) -> Tensor:
        first, second = self.log_relevance.exp()[:, self.members] / self.log_relevance.shape[1] ** 0.5
        count, variances = self.n_features, self.log_variances.exp()
        if self.spec.continuous:
            distances = _squared_distances(left, right, first / 2).clamp(min=1e-8).sqrt()
            linear = (left * second) @ (right * second).T
            return variances[0] * (1 + distances) * (-distances).exp() + variances[1] * linear + 0.1
        wide, narrow = (
            (-_squared_distances(left[:, :count], right[:, :count], scale) / 2).exp()
            for scale in (0.5 * first, 1.5 * second)
        )
        return variances[0] * wide + variances[1] * narrow + variances[2] * left[:, count:] @ right[:, count:].T + 0.01


def _squared_distances(left: Tensor, right: Tensor, scale: Tensor) -> Tensor:
    a, b = left * scale, right * scale
    return torch.addmm(a.square().sum(1)[:, None] + b.square().sum(1), a, b.T, alpha=-2)
