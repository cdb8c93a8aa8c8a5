"""Everything that can be chosen about an EB-VAE, but for its anchors."""

from dataclasses import dataclass
from typing import Literal

from latent_actions.errors import require_at_least
from latent_actions.training.settings import TrainingSettings

Family = Literal["means", "variances", "both"]


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(TrainingSettings):
    """How an encoder is learned."""

    latent_dim: int | None = None
    """The size of a code. By default, the largest that the environments can identify."""
    prior: Literal["ebvae", "ivae", "vae"] = "ebvae"
    """ebvae, or a baseline. ivae: learned means and variances for each environment. vae: one standard Gaussian."""
    family: Family = "means"
    """What the anchors' Gaussian priors differ in. Variances alone leave the sign of each dimension free."""
    other_priors: Literal["free", "family"] = "free"
    """Environments that are not anchors get a Gaussian mixture each, or a learned member of the anchors' family."""
    flow_layers: int = 0
    """The nonlinear layers of the shared flow h. With none, h is affine."""
    prior_step: Literal["posterior", "printed"] = "posterior"
    """Fit the priors to the posterior's samples, or by Equation 11 as the paper prints it, which collapses them."""
    contrast: float = 0.0
    """The weight of log p(environment | code) beside the ELBO. It helps where there is next to no noise."""
    allow_unidentified: bool = False
    """Train even though there are too few environments, or their anchors do not span the codes."""
    width: int = 128
    """The width of the networks' hidden layers."""
    steps: int | None = None
    """Gradient steps on the ELBO; the warm start takes a fixed share more. By default, what suits the observations."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, latent_dim=self.latent_dim, width=self.width, steps=self.steps)
        require_at_least(0, flow_layers=self.flow_layers, contrast=self.contrast)

    @property
    def size(self) -> int:
        """`latent_dim`, once the data has settled it."""
        assert self.latent_dim is not None
        return self.latent_dim

    @property
    def statistics(self) -> int:
        """Sufficient statistics for each latent dimension, so that K is this many times the latent size."""
        return 2 if self.family == "both" else 1
