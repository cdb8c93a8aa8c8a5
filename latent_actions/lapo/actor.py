"""A policy over real actions: a latent policy with its decoder, or a plain cloned one."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data.episode import as_observations
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.ebvae.networks import Encoder
from latent_actions.ebvae.settings import EncoderSettings
from latent_actions.errors import InputError
from latent_actions.lapo.decoders.base import DecoderKind, decoder_for
from latent_actions.lapo.policies.base import Network, Predictor
from latent_actions.nn.frames import Frames, to_tensor
from latent_actions.training import Schedule, Trainer

FINE_TUNING = Schedule(200, 64, 1e-4)


@dataclass(frozen=True)
class ActorConfig:
    """All that is needed to rebuild an `Actor`. With no decoder, the policy's outputs are the actions' logits."""

    preprocessing: Preprocessing
    n_actions: int
    first_action: int
    latent_size: int
    categorical: bool = True
    decoder: DecoderKind | None = None
    encoder: dict[str, Any] | None = None
    """The settings of a frozen EB-VAE encoder that each frame passes through first."""
    network: Network = "auto"

    @property
    def seen(self) -> Preprocessing:
        """What the policy itself takes."""
        if self.encoder is None:
            return self.preprocessing
        return Preprocessing((self.encoder["latent_dim"],), self.preprocessing.history)

    @property
    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.n_actions, start=self.first_action)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "ActorConfig":
        fields: dict[str, Any] = {**content, "preprocessing": Preprocessing.from_json(content["preprocessing"])}
        return cls(**fields)


class Actor(nn.Module):
    """π(a | x) = Σ over â of π(â | x) σ(a | â); for a vector latent, σ(a | the policy's vector)."""

    def __init__(self, config: ActorConfig, policy: Predictor | None = None) -> None:
        super().__init__()
        self.config = config
        self.policy = policy or Predictor(config.seen, config.latent_size, network=config.network)
        self.encoder = None
        if config.encoder is not None:
            self.encoder = Encoder(config.preprocessing, EncoderSettings(**config.encoder)).requires_grad_(False)
        self.decoder = config.decoder and decoder_for(
            config.decoder, config.latent_size, config.n_actions, self.policy.trunk.size
        )
        self.train(False)

    def train(self, mode: bool = True) -> "Actor":
        """Stay in evaluation mode: with batch statistics, the policy that is updated is not the one that acted."""
        return super().train(False)

    def encoded(self, frames: Tensor) -> Tensor:
        return frames if self.encoder is None else self.encoder(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """(B, history, *frame_shape) → (B, actions) log-probabilities, and the (B, F) features behind them."""
        features = self.policy.trunk(self.encoded(frames))
        return self.log_probabilities(features), features

    def log_probabilities(self, features: Tensor) -> Tensor:
        outputs = self.policy.head(features)
        if self.decoder is None:
            return outputs.log_softmax(1)
        if not self.config.categorical:
            return self.decoder(features, outputs[:, None])[:, 0]
        codes = torch.eye(self.config.latent_size, device=features.device).expand(len(features), -1, -1)
        return (outputs.log_softmax(1)[..., None] + self.decoder(features, codes)).logsumexp(1)

    def fine_tune(self, trainer: Trainer, frames: Frames, rows: np.ndarray, actions: Tensor) -> None:
        """Clone the labelled actions, starting from the present weights."""

        def loss(batch: np.ndarray) -> dict[str, Tensor]:
            return {"loss": F.nll_loss(self(frames.past(rows[batch]))[0], actions[batch])}

        trainer.fit("decoder/policy", self, loss, np.arange(len(rows)), FINE_TUNING)

    @torch.no_grad()
    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """As in Stable-Baselines3. With a history of more than one frame, `state` carries the earlier ones."""
        preprocessing = self.config.preprocessing
        current, single = as_batch(preprocessing.adapt(observation), preprocessing)
        frames = current[:, None].repeat(preprocessing.history, 1)
        if state is not None and preprocessing.history > 1:
            ongoing = np.ones(len(frames), bool) if episode_start is None else ~np.asarray(episode_start, bool).ravel()
            frames[ongoing, :-1] = state[0][ongoing]
        log_probabilities = self(to_tensor(frames, preprocessing, self.policy.head.weight.device))[0]
        indices = log_probabilities.argmax(1) if deterministic else log_probabilities.exp().multinomial(1)[:, 0]
        actions = indices.cpu().numpy() + self.config.first_action
        return actions.squeeze(0) if single else actions, (frames[:, 1:],) if preprocessing.history > 1 else None


def cloned(policy: Predictor, preprocessing: Preprocessing, space: spaces.Discrete) -> Actor:
    """An actor whose `policy` gives the logits of the real actions."""
    count = int(space.n)
    return Actor(ActorConfig(preprocessing, count, int(space.start), count, network=policy.network), policy)


def as_batch(observation: Any, preprocessing: Preprocessing) -> tuple[np.ndarray, bool]:
    """Observations as the data holds them, and whether only one was given."""
    array, shape = np.asarray(observation), preprocessing.observation_shape
    if array.dtype.kind in "biuf":
        # An image may come channels first or without its one channel, and a vector of one as a scalar.
        forms = [shape, *([shape[:-1]] if shape[-1] == 1 else [])]
        forms += [(shape[2], *shape[:2])] if len(shape) == 3 else []
        for form in forms:
            for single, batch in ((True, array[None]), (False, array)):
                if batch.ndim and batch.shape[1:] == form:
                    batch = batch.transpose(0, 2, 3, 1) if form != shape and len(form) == 3 else batch
                    return as_observations(batch.reshape(len(batch), *shape)), single
    raise InputError(
        f"The observation has shape {array.shape} and the model learned from shape {shape}; use an environment "
        "that matches the recordings, under FlattenObservation if its observations are not arrays."
    )
