"""The model of Equation 2 with its approximate posterior, and the objectives of Algorithm 1."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions.data import Preprocessing
from latent_actions.ebvae.networks import Decoder, Encoder
from latent_actions.ebvae.priors import FamilyPriors, Priors, TiltedPriors
from latent_actions.ebvae.settings import EncoderSettings
from latent_actions.nn.layers import without_gradients


@dataclass(frozen=True)
class Layout:
    """How many environments have a prior of each kind, and whether the family's are fixed beforehand."""

    n_anchors: int
    n_family: int
    n_free: int
    fixed: bool


class GenerativeModel(nn.Module):
    """Its methods take observations that `encoder.scaling` has scaled, and their environments' numbers."""

    steps_taken: Tensor

    def __init__(self, preprocessing: Preprocessing, settings: EncoderSettings, layout: Layout) -> None:
        super().__init__()
        self.encoder, self.decoder = Encoder(preprocessing, settings), Decoder(preprocessing, settings)
        family: FamilyPriors | TiltedPriors
        if settings.family == "tilted":
            family = TiltedPriors(layout.n_family, settings.size)
        else:
            family = family_priors(settings, layout.n_family, learned=not layout.fixed)
        self.priors = Priors(family, layout.n_family, layout.n_free, settings.size)
        self.register_buffer("steps_taken", torch.tensor(0))

    def elbo(self, scaled: Tensor, indices: Tensor, likelihood_weight: float = 1.0) -> tuple[Tensor, Tensor]:
        """(B,) one-sample estimates of the terms of Equation 12, and the (B, d) base codes that were drawn.

        A `likelihood_weight` below 1 tempers the likelihood.
        """
        latent, log_posterior = self.encoder.sample(scaled)
        base, volume = self.encoder.flow.inverse(latent)
        log_prior = self.priors.log_prob(base, indices) + volume
        return likelihood_weight * self.decoder.log_prob(scaled, latent) + log_prior - log_posterior, base

    def loss_with_codes_held(self, scaled: Tensor, indices: Tensor) -> dict[str, Tensor]:
        """The negative ELBO, with no gradient for what decides an observation's code."""
        with without_gradients([*self.encoder.mean.parameters(), *self.encoder.flow.parameters()]):
            elbo = self.elbo(scaled, indices)[0].mean()
        return {"loss": -elbo, "elbo": elbo}

    def expected_log_prior(self, scaled: Tensor, indices: Tensor) -> Tensor:
        """(B,) the one term of the ELBO that the priors can change: empirical Bayes."""
        with torch.no_grad():
            latent = self.encoder.sample(scaled)[0]
        base, volume = self.encoder.flow.inverse(latent)
        return self.priors.log_prob(base, indices) + volume

    def printed_bound(self, scaled: Tensor, indices: Tensor) -> Tensor:
        """(B,) Equation 11. Its x is drawn without regard to y, so a point mass maximises it."""
        return self.decoder.log_prob(scaled, self.encoder.flow(self.priors.sample(indices)))


@dataclass(frozen=True)
class Fit:
    """The best restart's model, and the (N, d) codes that the restarts give every sample, the best first."""

    model: GenerativeModel
    settings: EncoderSettings
    codes: list[np.ndarray]


def family_priors(settings: EncoderSettings, count: int, *, learned: bool) -> FamilyPriors:
    family = "both" if settings.prior == "ivae" else settings.family
    return FamilyPriors(
        count,
        settings.size,
        learn_means=learned and family != "variances",
        learn_variances=learned and family != "means",
    )
