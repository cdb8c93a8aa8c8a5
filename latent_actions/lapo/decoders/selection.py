"""Choosing a decoder, and fitting it on the labels."""

import torch
from torch import Tensor
from torch.nn import functional as F

from latent_actions.errors import InputError
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.gaussian_process import GaussianProcessDecoder
from latent_actions.lapo.decoders.regression import SUPPORT
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.policies.base import Policy
from latent_actions.nn.frames import Frames
from latent_actions.spaces import ActionSpec
from latent_actions.training import Trainer, in_batches

FEWEST_TO_COMPARE, MUCH_BETTER = 64, 0.15
"""Cloning again is slow, and a few labels tell two accuracies apart only roughly."""


def decoder_class(head: str, categorical: bool, actions: ActionSpec | None = None, labels: int = 0) -> type[Decoder]:
    """For "auto" and Discrete `actions`, the one that `better_than_table` may then beat."""
    if actions and not actions.categorical and head in ("auto", "features"):
        head = "classifier" if not actions.continuous else "kernel" if labels <= SUPPORT else "network"
    kind = DECODERS[("table" if categorical else "mlp") if head in DECODERS.reserved else head]
    if kind.needs_codes and not categorical:
        raise InputError(f"The {head} decoder needs a categorical latent; use the decoder 'auto'.")
    return kind


def fit_decoder(
    trainer: Trainer, kind: type[Decoder], model: LatentActionModel, policy: Policy | None, labels: Labels
) -> Decoder:
    features, latents = _features_and_latents(model, labels)
    if kind.conditions_on == "latent":
        features = features[:, :0]
    elif kind.conditions_on == "state":
        assert policy is not None
        states = Frames(labels.data, policy.preprocessing, trainer.device)
        features = in_batches(lambda batch: policy.trunk(states.past(batch)), labels.rows, states.batch_size)
    with trainer.seeded("decoder/weights"):
        decoder = kind(model.latent_size, features.shape[1], labels.spec).to(trainer.device)
        decoder.fit(trainer, features, latents, labels.actions, policy.trunk.inverse_temperature if policy else 1)
    return decoder.eval()


def better_than_table(trainer: Trainer, model: LatentActionModel, labels: Labels) -> Decoder | None:
    """A decoder on the features, if leave-one-out cross-validation finds it much better than a table of the codes."""
    if not (model.categorical and labels.spec.categorical) or len(labels.rows) < FEWEST_TO_COMPARE:
        return None
    features, latents = _features_and_latents(model, labels)
    actions = F.one_hot(labels.actions, labels.spec.size).float()
    by_table = ((latents @ (latents.T @ actions) - actions).argmax(1) == labels.actions).float().mean().item()
    if by_table > 1 - MUCH_BETTER:
        return None
    decoder = GaussianProcessDecoder(model.latent_size, features.shape[1], labels.spec).to(trainer.device)
    decoder.fit(trainer, features, latents, labels.actions)
    by_features = decoder.leave_one_out_accuracy(features, latents, labels.actions)
    trainer.log("decoder", {"left out, by table": by_table, "left out, by features": by_features})
    return decoder if by_features > by_table + MUCH_BETTER else None


def _features_and_latents(model: LatentActionModel, labels: Labels) -> tuple[Tensor, Tensor]:
    both = model.inferred(labels.data, lambda found: torch.cat([found.features, found.latent], 1), labels.rows)
    return both[:, : -model.latent_size], both[:, -model.latent_size :]
