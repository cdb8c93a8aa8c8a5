"""The actions in the recordings, as an inverse dynamics model that learns from the agent's own steps infers them."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor, nn

from latent_actions.agents.imitation.own_steps import RECENT, OwnSteps
from latent_actions.agents.imitation.recorded import Recorded
from latent_actions.lapo.actor import Actor
from latent_actions.nn.layers import mlp
from latent_actions.spaces import ActionSpec
from latent_actions.training import in_batches

WIDTH, BATCH, LEARNING_RATE = 128, 256, 4e-3
STEPS_AN_UPDATE, UPDATES_AT_ONCE = 8, 64
FEWEST_UPDATES = 256
"""Before so many, the decoder knows less than the one that the clone learned from."""
LABEL_RATE = 0.25
"""The labels are a moving average of the decoder's estimates, which is steadier than the latest one."""


@torch.no_grad()
def as_label(spec: ActionSpec, outputs: Tensor) -> Tensor:
    """The (B, `vector_size`) greedy action from -1 to 1, or the probability of each choice."""
    return spec.vectors(spec.distribution(outputs).mode) if spec.continuous else spec.normalised(outputs).exp()


class PseudoLabels(nn.Module):
    """One for each recorded transition. They start as what the clone does there, and a known action stays as it is.

    Args:
        relabel: Whether the agent's own steps may improve them. The features of a policy do not show what an action
            did to an image, so those of images stay too.
    """

    labels: Tensor
    updates: Tensor

    def __init__(self, recorded: Recorded, clone: Actor, relabel: bool) -> None:
        super().__init__()
        self.recorded, self.spec, frames = recorded, clone.config.actions, recorded.frames
        labels = in_batches(lambda rows: as_label(self.spec, clone(frames.past(rows))), frames.rows, frames.batch_size)
        self.unknown = np.flatnonzero(~(known := recorded.data.labelled))
        if known.any():
            labels[known] = self.spec.vectors(torch.as_tensor(recorded.data.actions[known], device=labels.device))
        self.relabels = relabel and not (recorded.images or clone.policy.trunk.chunked) and len(self.unknown) > 0
        self.register_buffer("labels", labels)
        self.register_buffer("updates", torch.tensor(0))
        self.decoder = mlp(recorded.transitions.shape[1], WIDTH, self.spec.vector_size).to(labels.device)
        # A linear map beside it carries what it has learned to states that the agent has not reached.
        self.shortcut = nn.Linear(recorded.transitions.shape[1], self.spec.vector_size).to(labels.device)
        self.optimizer = torch.optim.AdamW(self.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True)

    def forward(self, transitions: Tensor) -> Tensor:
        return self.decoder(transitions) + self.shortcut(transitions)

    @torch.enable_grad()
    def learn(self, own: OwnSteps) -> float:
        """Half of each batch is recent, as the agent comes ever nearer to the recorded states. Gives the first loss."""
        half, losses = (UPDATES_AT_ONCE, BATCH // 2), []
        drawn = torch.cat([rows[torch.randint(len(rows), half)] for rows in (own.latest(1), own.latest(RECENT))], 1)
        for inputs, taken in zip(own.transitions.flatten(0, 1)[drawn], own.beside.flatten(0, 1)[drawn], strict=True):
            self.optimizer.zero_grad()
            losses.append(cloning_loss(self.spec, self(inputs), taken))
            losses[-1].backward()
            self.optimizer.step()
        self.updates += UPDATES_AT_ONCE
        if self.updates >= FEWEST_UPDATES:
            self._relabel()
        return losses[0].item()

    @torch.no_grad()
    def _relabel(self) -> None:
        outputs = self(self.recorded.transitions[self.unknown])
        estimates = outputs.clamp(-1, 1) if self.spec.continuous else as_label(self.spec, outputs)
        self.labels[self.unknown] = self.labels[self.unknown].lerp(estimates, LABEL_RATE)


def cloning_loss(spec: ActionSpec, outputs: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy of logits, or the Huber loss of actions from -1 to 1, summed over the parts of an action."""
    if not spec.continuous:
        return -(labels * spec.normalised(outputs)).sum(1).mean()
    beyond = (labels.abs() >= 1) & ((outputs - labels) * labels > 0)  # To pass the bound that it is on is no error.
    return nn.functional.smooth_l1_loss(outputs.where(~beyond, labels), labels, reduction="sum", beta=0.15) / len(
        labels
    )


class Relabelling(BaseCallback):
    """Every step that the agent takes is a label for the decoder."""

    model: Any

    def __init__(self, labels: PseudoLabels, first_action: np.ndarray) -> None:
        super().__init__()
        self.labels, self.first_action = labels, first_action

    def _on_training_start(self) -> None:
        self._own = OwnSteps(self.labels.recorded, self.training_env, self.labels.spec.vector_size)
        self._learned_from = 0

    def _on_rollout_start(self) -> None:
        self._own.start_from(self.model.latest_observations)

    def _on_step(self) -> bool:
        spec, step, own = self.labels.spec, self.locals, self._own
        taken = np.reshape(step.get("clipped_actions", step["actions"]), (-1, *spec.shape)) - self.first_action
        actions = torch.as_tensor(taken, dtype=torch.float32 if spec.continuous else torch.long)
        own.add(step["new_obs"], step["dones"], step["infos"], spec.vectors(actions))
        if own.count * len(taken) >= self._learned_from + STEPS_AN_UPDATE * UPDATES_AT_ONCE:
            self._learned_from = own.count * len(taken)
            self.logger.record("train/decoder_loss", self.labels.learn(own))
        return True
