"""Stage 3: from a few labels to a policy over real actions."""

import copy
import warnings
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional as F

from latent_actions.data import Trajectories
from latent_actions.data.trajectories import labels_of
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.lapo.decoders.base import DecoderKind, TableDecoder
from latent_actions.lapo.decoders.gaussian_process import FeatureHead
from latent_actions.lapo.dynamics.base import ActionModel
from latent_actions.lapo.policies.base import Predictor
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer
from latent_actions.training.trainer import in_batches

FEWEST_TO_COMPARE, MUCH_BETTER = 64, 0.15
"""Cloning again is slow, and a few labels tell two accuracies apart only roughly."""


@dataclass(frozen=True)
class Labels:
    """The `rows` of `data` whose action is known, and those zero-based `actions`."""

    data: Trajectories
    rows: np.ndarray
    actions: Tensor
    space: spaces.Discrete

    @classmethod
    def of(cls, data: Trajectories, action_space: spaces.Space | None, device: torch.device) -> "Labels":
        rows, known, space = labels_of(data, action_space)
        if missing := sorted(set(range(space.n)) - set(known.tolist())):
            warnings.warn(
                f"The labels never show action {', '.join(map(str, missing))}; it keeps a small probability, "
                "so fine-tuning can still find it, but more labels would be better.",
                stacklevel=3,
            )
        return cls(data, rows, torch.as_tensor(known, device=device), space)


def fit_decoder(trainer: Trainer, model: ActionModel, policy: Predictor, labels: Labels, *, with_state: bool) -> Actor:
    """A copy of the latent policy, with σ(â) or σ(x, â) after it."""
    categorical, space, policy = model.settings.categorical, labels.space, copy.deepcopy(policy)
    kind: DecoderKind = "state" if with_state else "table" if categorical else "mlp"
    config = ActorConfig(
        model.preprocessing, int(space.n), int(space.start), model.latent_size, categorical, kind, None, policy.network
    )
    states = Frames(labels.data, model.preprocessing, trainer.device)
    features = in_batches(lambda batch: policy.trunk(states.past(batch)), labels.rows, states.batch_size)
    latents = model.inferred(labels.data, lambda found: found.latent, labels.rows)
    with trainer.seeded("decoder/weights"):
        actor = Actor(config, policy).to(trainer.device)
        assert actor.decoder is not None
        if isinstance(actor.decoder, TableDecoder):
            actor.decoder.learn(trainer, features, latents, labels.actions, policy.trunk.sharpness)
        else:
            actor.decoder.learn(trainer, features, latents, labels.actions)
    return actor


def fit_head(trainer: Trainer, model: ActionModel, labels: Labels) -> FeatureHead:
    return _fit_head(trainer, labels, *_features_and_latents(model, labels))


def _fit_head(trainer: Trainer, labels: Labels, features: Tensor, latents: Tensor) -> FeatureHead:
    head = FeatureHead(features.shape[1], latents.shape[1], int(labels.space.n)).to(trainer.device)
    head.learn(trainer, features, latents, labels.actions)
    return head


def head_if_better(trainer: Trainer, model: ActionModel, labels: Labels) -> FeatureHead | None:
    """A head on the features, if it guesses left-out labels much better than a table of the codes does."""
    if not model.settings.categorical or len(labels.rows) < FEWEST_TO_COMPARE:
        return None
    features, latents = _features_and_latents(model, labels)
    actions = F.one_hot(labels.actions, int(labels.space.n)).float()
    by_table = ((latents @ (latents.T @ actions) - actions).argmax(1) == labels.actions).float().mean().item()
    if by_table > 1 - MUCH_BETTER:
        return None
    head = _fit_head(trainer, labels, features, latents)
    by_head = head.accuracy_left_out(features, latents, labels.actions)
    trainer.log("decoder", {"left out, by table": by_table, "left out, by features": by_head})
    return head if by_head > by_table + MUCH_BETTER else None


def _features_and_latents(model: ActionModel, labels: Labels) -> tuple[Tensor, Tensor]:
    both = model.inferred(labels.data, lambda found: torch.cat([found.features, found.latent], 1), labels.rows)
    return both[:, : -model.latent_size], both[:, -model.latent_size :]


def read_by_head(model: ActionModel, head: FeatureHead, videos: Trajectories) -> tuple[Tensor, Tensor | None]:
    """(len(videos),) zero-based actions, and the player's places."""
    return model.inferred_with_places(videos, lambda found: head(found.features, found.latent).argmax(1))


def codes_and_actions(model: ActionModel, actor: Actor, head: FeatureHead | None, videos: Trajectories) -> Tensor:
    """(len(videos), 2) each transition's code and zero-based action, by the `head` if there is one."""
    frames, states = model.windows(videos), Frames(videos, model.preprocessing, model.device)

    def decode(rows: np.ndarray) -> Tensor:
        found = model.read(frames, rows, features=head is not None)
        if head is not None:
            scores = head(found.features, found.latent)
        else:
            assert actor.decoder is not None
            seen = actor.policy.trunk(states.past(rows)) if actor.config.decoder == "state" else found.latent[:, :0]
            scores = actor.decoder(seen, found.latent[:, None])[:, 0]
        return torch.stack([found.codes, scores.argmax(1)], 1)

    return in_batches(decode, frames.rows, frames.batch_size)
