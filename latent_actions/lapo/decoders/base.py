"""The interface of the decoder σ."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from torch import Tensor, nn

from latent_actions.lapo.decoders import DECODERS
from latent_actions.spaces import ActionSpec
from latent_actions.training import Trainer

RESERVE = 0.02
"""The probability kept for actions that the labels never show, so that fine-tuning can still find them."""


class Decoder(nn.Module, ABC):
    """From latent actions to a distribution over the real actions of `spec`."""

    registry: ClassVar = DECODERS
    conditions_on: ClassVar[Literal["latent", "state", "transition"]] = "latent"
    """What its `features` are: none, the policy's, or the inverse dynamics model's. An agent cannot have the last
    while it acts, so such a decoder labels the recordings, and a policy clones those labels."""
    needs_codes: ClassVar[bool] = False
    """Whether the latent must be categorical."""

    def __init__(self, latent_size: int, n_features: int, spec: ActionSpec) -> None:
        super().__init__()
        self.n_features, self.spec = n_features, spec

    @abstractmethod
    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        """(B, F) and (B, M, L) → (B, M, spec.size) normalised outputs for `spec.distribution`: log-probabilities."""

    @abstractmethod
    def fit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor, power: float = 1) -> None:
        """On (N, F), (N, L) and the N labels. `power` is the inverse temperature of the policy before it."""

    def most_likely(self, features: Tensor, latent: Tensor) -> Tensor:
        """The action for one (B, L) latent each."""
        return self.spec.distribution(self(features[:, : self.n_features], latent[:, None])[:, 0]).mode

    def refit(self, trainer: Trainer, features: Tensor, latents: Tensor, actions: Tensor) -> None:
        """Adjust to the agent's own steps, during fine-tuning."""
