"""From an inverse dynamics model's features to continuous actions: one way for few labels, one for many."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions.lapo.decoders.base import Decoder
from latent_actions.nn.inputs import Standardise, squashed
from latent_actions.nn.layers import mlp, zeroed
from latent_actions.spaces import ActionSpec
from latent_actions.training import Schedule, Trainer

SUPPORT, TUNED_ON = 1024, 512
KERNEL_SCHEDULE = Schedule(120, 1, 0.1)
NETWORK_SCHEDULE = Schedule(3000, 256, 5e-3, weight_decay=0.05)
FEWEST_STEPS, LABELS_A_STEP = 400, 10


class RegressionDecoder(Decoder):
    """Estimates the `vectors` of the action space."""

    conditions_on = "transition"

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__(latent_size, n_features, spec)
        self.standardise = Standardise(n_features)

    @abstractmethod
    def estimate(self, features: Tensor) -> Tensor: ...

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        return self.spec.outputs_near(self.estimate(features))[:, None].expand(-1, latents.shape[1], -1)

    def most_likely(self, features: Tensor, latent: Tensor) -> Tensor:
        return self.spec.nearest(self.estimate(features))


class KernelDecoder(RegressionDecoder):
    """Gaussian-process regression. A Matérn and a linear kernel each learn how relevant every feature is."""

    support: Tensor
    weights: Tensor

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__(latent_size, n_features, spec)
        self.log_relevance = nn.Parameter(torch.zeros(2, n_features))
        self.log_variances = nn.Parameter(torch.tensor([-2.0, -1.0, -5.0]))
        self.register_buffer("support", torch.zeros(SUPPORT, n_features))
        self.register_buffer("weights", torch.zeros(SUPPORT, spec.vector_size))

    def estimate(self, features: Tensor) -> Tensor:
        used = self.weights.any(1)
        return self._kernel(self._points(features), self.support[used]) @ self.weights[used]

    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        self.standardise.fit(features)
        chosen = trainer.rng("head").permutation(len(features))[:SUPPORT]
        points, targets = self._points(features[chosen]), self.spec.vectors(actions[chosen])

        def loss(_: np.ndarray) -> dict[str, Tensor]:
            root = torch.linalg.cholesky(self._covariance(points[:TUNED_ON]))
            fit = torch.linalg.solve_triangular(root, targets[:TUNED_ON], upper=False).square().sum() / 2
            negative_log_likelihood = fit + targets.shape[1] * root.diagonal().log().sum()
            return {"loss": (negative_log_likelihood + self.log_relevance.square().sum() / 4) / len(root)}

        trainer.fit("decoder/head", self, loss, np.arange(1), KERNEL_SCHEDULE)
        with torch.no_grad():
            self.support[: len(points)] = points
            self.weights[: len(points)] = torch.linalg.solve(self._covariance(points), targets)

    def _points(self, features: Tensor) -> Tensor:
        return squashed(self.standardise(features))

    def _covariance(self, points: Tensor) -> Tensor:
        kernel = self._kernel(points, points)
        # The floor grows with the kernel, so that single precision can always factorise it.
        noise = self.log_variances[2].exp() + 1e-4 * (1 + kernel.diagonal().mean().detach())
        return kernel + noise * torch.eye(len(points), device=points.device)

    def _kernel(self, left: Tensor, right: Tensor) -> Tensor:
        (radial, linear), variances = self.log_relevance.exp() / self.n_features**0.5, self.log_variances.exp()
        a, b = left * radial / 2, right * radial / 2
        distances = (a.square().sum(1)[:, None] + b.square().sum(1) - 2 * a @ b.T).clamp(min=1e-8).sqrt()
        matern = (1 + distances) * (-distances).exp()
        return variances[0] * matern + variances[1] * (left * linear) @ (right * linear).T + 0.1


class NetworkDecoder(RegressionDecoder):
    """A perceptron beside a linear map, which carries what it has learned to states that no label shows."""

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__(latent_size, n_features, spec)
        self.layers, self.shortcut = mlp(n_features, 128, spec.vector_size), nn.Linear(n_features, spec.vector_size)
        zeroed(self.layers[-1])

    def estimate(self, features: Tensor) -> Tensor:
        seen = self.standardise(features)
        return self.shortcut(seen) + self.layers(seen)

    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        self.standardise.fit(features)

        def loss(rows: np.ndarray) -> dict[str, Tensor]:
            return {"loss": self.spec.regression_loss(self.estimate(features[rows]), actions[rows])}

        steps = min(NETWORK_SCHEDULE.steps, max(FEWEST_STEPS, len(actions) // LABELS_A_STEP))
        trainer.fit("decoder/head", self, loss, np.arange(len(actions)), replace(NETWORK_SCHEDULE, steps=steps))
