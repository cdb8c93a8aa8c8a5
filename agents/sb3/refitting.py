"""Refitting the decoder on a rollout: the agent knows its actions, and stage 1 says what they did."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from stable_baselines3.common.buffers import RolloutBuffer
from torch import Tensor

from latent_actions.agents.sb3.policy import LatentPolicy
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.training import in_batches

MOST_STEPS, BATCH = 1024, 64


@dataclass(frozen=True)
class OwnSteps:
    """The trunk's (N, F) features, the (N, L) latent actions that followed, and the N actions that were taken.

    F is 0 for a decoder that does not look at the state.
    """

    features: Tensor
    latents: Tensor
    actions: Tensor


def own_steps(
    policy: LatentPolicy, model: LatentActionModel, buffer: RolloutBuffer, cached: Tensor | None
) -> OwnSteps | None:
    """Some of the steps in a full `buffer` whose whole window lies within one episode.

    `cached` holds the trunk's features for every step, if they were kept while acting.
    """
    length, actor = model.history + model.settings.future, policy.actor
    if buffer.buffer_size < length:
        return None
    firsts, copies = np.nonzero(~sliding_window_view(buffer.episode_starts[1:] > 0, length - 1, 0).any(2))
    chosen = np.arange(0, len(firsts), 1 + (len(firsts) - 1) // MOST_STEPS or 1)
    if not len(chosen):
        return None

    def stacks(rows: np.ndarray, offset: int) -> Tensor:
        at, stored = (firsts[rows] + offset, copies[rows]), buffer.observations
        if isinstance(stored, dict):
            observations = {key: buffer.to_torch(part[at]) for key, part in stored.items()}
            return actor.encoded(policy.frames(observations))
        return actor.encoded(policy.frames(buffer.to_torch(stored[at])))

    def latents(rows: np.ndarray) -> Tensor:
        return model.infer(torch.stack([stacks(rows, offset)[:, -1] for offset in range(length)], 1)).latent

    now = model.history - 1
    steps = firsts[chosen] + now, copies[chosen]
    if not (actor.decoder and actor.decoder.n_features):
        features = torch.empty(len(chosen), 0, device=buffer.device)
    elif cached is not None:
        features = cached.unflatten(0, (buffer.buffer_size, buffer.n_envs))[steps]
    else:
        features = in_batches(lambda rows: actor.policy.trunk(stacks(rows, now)), chosen, BATCH)
    spec = actor.config.actions
    actions = buffer.to_torch(buffer.actions[steps].reshape(-1, *spec.shape))
    indices = actions.long() - buffer.to_torch(actor.config.first_action)
    return OwnSteps(features, in_batches(latents, chosen, BATCH), actions if spec.continuous else indices)
