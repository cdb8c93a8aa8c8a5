"""The decoded policy's distributions, in the form that Stable-Baselines3's on-policy algorithms take."""

import copy
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.distributions import CategoricalDistribution, Distribution, MultiCategoricalDistribution
from torch import Tensor, nn
from torch.distributions import register_kl

from latent_actions.errors import InputError
from latent_actions.spaces import ActionSpec
from latent_actions.spaces.box import BoxActions
from latent_actions.spaces.clipped_mixture import ClippedMixture
from latent_actions.spaces.multi import MultiDiscreteActions


class MixtureDistribution(Distribution):
    """A `ClippedMixture`, from its outputs and one column more: the sharpening, by which its noise shrinks."""

    distribution: ClippedMixture

    def __init__(self, actions: BoxActions) -> None:
        super().__init__()
        self.actions = actions

    def proba_distribution_net(self, *args: Any, **kwargs: Any) -> nn.Module:
        return nn.Identity()

    def proba_distribution(self, parameters: Tensor) -> "MixtureDistribution":
        self._unsharpened = mixture = self.actions.distribution(parameters[:, :-1])
        self.distribution, sharpness = copy.copy(mixture), parameters[:, -1:].exp()
        self.distribution.log_weights = (mixture.log_weights * sharpness).log_softmax(1)
        self.distribution.scales = mixture.scales / sharpness[..., None]
        return self

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.distribution.log_prob(actions)

    def entropy(self) -> None:
        """It has no closed form, so the algorithms estimate it."""

    def sample(self) -> Tensor:
        return self.distribution.sample()

    def mode(self) -> Tensor:
        return self._unsharpened.mode

    def actions_from_params(self, parameters: Tensor, deterministic: bool = False) -> Tensor:
        return self.proba_distribution(parameters).get_actions(deterministic)

    def log_prob_from_params(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.actions_from_params(parameters)
        return actions, self.log_prob(actions)


@register_kl(ClippedMixture, ClippedMixture)
def _matched_kl(p: ClippedMixture, q: ClippedMixture) -> Tensor:
    """An upper bound, which pairs the components: the KL itself has no closed form."""
    ratios = p.scales / q.scales
    gaussians = ((ratios.square() + ((p.means - q.means) / q.scales).square() - 1) / 2 - ratios.log()).sum(-1)
    return (p.log_weights.exp() * (p.log_weights - q.log_weights + gaussians)).sum(-1)


class Numbered:
    """Goes before a distribution over indices, so that it counts from `first`. Stable-Baselines3's count from zero."""

    def __init__(self, size: Any, first: np.ndarray | int) -> None:
        super().__init__(size)  # type: ignore[call-arg]
        self.first = torch.tensor(first)

    def sample(self) -> Tensor:
        return self._shifted(super().sample(), 1)  # type: ignore[misc]

    def mode(self) -> Tensor:
        return self._shifted(super().mode(), 1)  # type: ignore[misc]

    def log_prob(self, actions: Tensor) -> Tensor:
        return super().log_prob(self._shifted(actions, -1))  # type: ignore[misc]

    def _shifted(self, actions: Tensor, sign: int) -> Tensor:
        return actions + sign * self.first.to(actions)


class NumberedCategorical(Numbered, CategoricalDistribution):
    pass


class NumberedMultiCategorical(Numbered, MultiCategoricalDistribution):
    pass


def distribution_for(actions: ActionSpec, first: np.ndarray | int = 0) -> Distribution:
    """Its `proba_distribution` takes what `sharpened` gives. Choices count from `first`."""
    if isinstance(actions, BoxActions):
        return MixtureDistribution(actions)
    if isinstance(actions, MultiDiscreteActions):
        return NumberedMultiCategorical(actions.counts, first)
    if not actions.categorical:
        raise InputError(f"Stable-Baselines3 has no distribution over {actions.space}; flatten it with a wrapper.")
    return NumberedCategorical(actions.size, first)


def sharpened(actions: ActionSpec, outputs: Tensor, sharpening: Tensor, adjustment: Tensor) -> Tensor:
    """The parameters of a distribution. The `sharpening` leaves the greedy action of the `outputs` as it is."""
    if actions.continuous:
        return torch.cat([outputs + adjustment, sharpening.expand(len(outputs), 1)], 1)
    return sharpening.exp() * outputs + adjustment
