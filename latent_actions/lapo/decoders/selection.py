"""Choosing a decoder, and fitting it on the labels."""

from latent_actions.errors import InputError
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.regression import SUPPORT
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.policies.base import Policy
from latent_actions.nn.frames import Frames
from latent_actions.spaces import ActionSpec
from latent_actions.training import Trainer, in_batches


def decoder_class(head: str, categorical: bool, actions: ActionSpec | None = None, labels: int = 0) -> type[Decoder]:
    """For "auto" and Discrete `actions`, the one that is taken where there is no contest."""
    if actions and not actions.categorical and head in ("auto", "features"):
        head = "classifier" if not actions.continuous else "kernel" if labels <= SUPPORT else "network"
    kind = DECODERS[("table" if categorical else "mlp") if head in DECODERS.reserved else head]
    if kind.needs_codes and not categorical:
        raise InputError(f"The {head} decoder needs a categorical latent; use the decoder 'auto'.")
    return kind


def fit_decoder(
    trainer: Trainer, kind: type[Decoder], model: LatentActionModel, policy: Policy | None, labels: Labels
) -> Decoder:
    features, latents = model.features_and_latents(labels.data, labels.rows)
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
