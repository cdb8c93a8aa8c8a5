"""A distribution over bounded continuous actions that can have several peaks."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution
from torch.nn import functional as F

from latent_actions.runtime.portable import log_normal_cdf

LEAST_SCALE = 0.02
"""A deterministic demonstrator's likelihood would otherwise have no maximum."""
AT_BOUND = 1 - 1e-4
MEAN_SHIFTS = 3
BANDWIDTH = 0.3
"""Ways of acting that are nearer to each other than about twice this count as one."""
SCALE_WEIGHT = 0.02


class ClippedMixture(Distribution):
    """a = centre + half_range · clip(u, -1, 1), where u follows a mixture of K diagonal Gaussians.

    What lies beyond a bound is a point mass on it, so "full throttle" is easy to say, and no action leaves the space.

    Args:
        components: (..., K, 1 + 2 D) each one's logit, mean and unconstrained scale.
    """

    def __init__(self, components: Tensor, centre: Tensor, half_range: Tensor) -> None:
        super().__init__(components.shape[:-2], centre.shape, validate_args=False)
        logits, self.means, scales = components.split([1, len(centre), len(centre)], -1)
        self.log_weights, self.scales = logits[..., 0].log_softmax(-1), LEAST_SCALE + F.softplus(scales)
        self.centre, self.half_range = centre, half_range

    @staticmethod
    def outputs_for(means: Tensor, scale: float, count: int) -> Tensor:
        """(..., D) → the flat components of one Gaussian, `count` times over."""
        scales = torch.full_like(means, math.log(math.expm1(scale - LEAST_SCALE)))
        return torch.cat([torch.full_like(means[..., :1], -math.log(count)), means, scales], -1).tile(count)

    def log_prob(self, value: Tensor) -> Tensor:
        """In units of the half ranges."""
        return (self.log_weights + self._log_densities(value, self.means, self.scales)).logsumexp(-1)

    def cloning_loss(self, value: Tensor) -> Tensor:
        """The means and weights are fitted as if every scale were `BANDWIDTH`, and the scales to what they leave.

        The likelihood itself would spend the network on the states that are already easy, and excuse the rare and
        hard ones with a wide scale. Those are where a robot falls.
        """
        joint = self.log_weights + self._log_densities(value, self.means, self.scales.new_tensor(BANDWIDTH))
        spread = joint.detach().softmax(-1) * self._log_densities(value, self.means.detach(), self.scales)
        return -joint.logsumexp(-1) - SCALE_WEIGHT * spread.sum(-1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        with torch.no_grad():
            chosen = Categorical(logits=self.log_weights, validate_args=False).sample(sample_shape)
            shape = (*chosen.shape, *self.means.shape[-2:])
            draws = self.means + self.scales * torch.randn(shape, device=self.means.device)
            return self._in_bounds(draws.take_along_dim(chosen[..., None, None], -2)[..., 0, :])

    @property
    def peak(self) -> Tensor:
        """The u of the `mode`, before clipping: mean shift from the heaviest component, which joins those near it."""
        point = self.means.take_along_dim(self.log_weights.argmax(-1)[..., None, None], -2)
        for _ in range(MEAN_SHIFTS):
            fit = -((point - self.means) / BANDWIDTH).square().sum(-1) / 2
            point = (self.log_weights + fit).softmax(-1)[..., None, :] @ self.means
        return point[..., 0, :]

    @property
    def mode(self) -> Tensor:
        return self._in_bounds(self.peak)

    def _log_densities(self, value: Tensor, means: Tensor, scales: Tensor) -> Tensor:
        """(..., D) → (..., K)."""
        u = ((value - self.centre) / self.half_range).unsqueeze(-2)
        z = (u - means) / scales
        inside = -z.square() / 2 - scales.log() - math.log(2 * math.pi) / 2
        return torch.where(u.abs() < AT_BOUND, inside, log_normal_cdf(-z * u.sign())).sum(-1)

    def _in_bounds(self, u: Tensor) -> Tensor:
        return self.centre + self.half_range * u.clamp(-1, 1)
