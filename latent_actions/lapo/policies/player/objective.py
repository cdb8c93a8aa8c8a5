"""The loss of the `player` backbone: behaviour cloning under label noise, and two auxiliary tasks."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.lapo.dynamics.sprite.model import TrackedDemonstrations
from latent_actions.lapo.dynamics.sprite.networks import SpriteNetworks
from latent_actions.lapo.dynamics.sprite.sample import RUN, Sample
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.player.grid import CELL, Grid
from latent_actions.nn.frames import Frames
from latent_actions.nn.layers import zeroed
from latent_actions.training import Schedule, Trainer, in_batches, upload
from latent_actions.training.schedules import in_turns

LABEL_NOISE = 0.2
"""The share of the demonstrator's actions that may be put down to chance."""
FOREGROUND_SHARE, FOREGROUND_WEIGHT = 0.25, 30.0
"""How much of a batch has a foreground to predict, and what its squared error counts for."""
FOREGROUNDS_A_STEP, MOST_FOREGROUNDS = 6, 20_000
AROUND, AROUND_WEIGHT = np.array([-4, -3, -2, -1, 1, 2, 3, 4]), 0.4
"""The other steps whose actions are predicted too, and what each counts for."""
LENGTH_PENALTY, LEAST_WEIGHT = 0.7, 1 / 8
UNKNOWN = -1


class AuxiliaryHeads(nn.Module):
    """What is learned beside the policy, and dropped afterwards."""

    def __init__(self, n_outputs: int, cell_width: int, n_features: int) -> None:
        super().__init__()
        self.noise_logits = nn.Parameter(torch.zeros(n_outputs))
        self.foreground = zeroed(nn.Linear(cell_width, CELL**2))
        self.around = zeroed(nn.Linear(n_features, len(AROUND) * n_outputs))

    def with_label_noise(self, logits: Tensor) -> Tensor:
        """log((1 - ε) π(a | x) + ε ν(a)). ν takes up the actions that no state explains, so π need not."""
        chance = self.noise_logits.log_softmax(0) + math.log(LABEL_NOISE)
        return torch.logaddexp(logits.log_softmax(1) + math.log(1 - LABEL_NOISE), chance)

    def loss_around(self, features: Tensor, actions: Tensor) -> Tensor:
        """Summed over those of the (B, len(AROUND)) `actions` that are known, and averaged over the rows."""
        guesses = self.with_label_noise(self.around(features).view(-1, len(self.noise_logits)))
        return F.nll_loss(guesses, actions.flatten(), ignore_index=UNKNOWN, reduction="sum") / len(actions)


def clone_with_auxiliary_tasks(
    policy: Policy,
    trainer: Trainer,
    name: str,
    shown: Demonstrations,
    schedule: Schedule,
    sprite: SpriteNetworks,
    cell_width: int,
) -> None:
    """Behaviour cloning of codes or discrete actions.

    An action says too little about which pixels are things and which are scenery. So the cells must also tell,
    from the frames that the policy sees, what the frames before and after show to be moving. And one noisy
    action says little about a frame, so the features must also tell those of the steps around it.
    """
    trunk: Any = policy.trunk
    frames, rows = shown.frames, shown.rows
    if isinstance(shown, TrackedDemonstrations):
        positions = shown.positions
    else:
        positions = in_batches(lambda batch: trunk.finder(frames.past(batch)[:, -1]), rows, frames.batch_size)
    grids, rng = Grid.at(positions, *frames.preprocessing.frame_shape[1:]), trainer.rng(f"{name}/batches")
    weights = _balanced(frames, rows)
    surveyed = _surveyed(weights, min(FOREGROUNDS_A_STEP * schedule.steps, MOST_FOREGROUNDS), rng)
    foregrounds = Sample.of(sprite, frames, rows[surveyed]).foregrounds
    weights[surveyed] += max(0, FOREGROUND_SHARE - weights[surveyed].sum()) / (1 - FOREGROUND_SHARE) / len(surveyed)
    foreground_weight = FOREGROUND_WEIGHT * weights.sum() / weights[surveyed].sum()
    slots, indices = _inverse(surveyed, len(rows)), _inverse(rows, len(frames.rows))
    targets = F.pad(shown.actions, (0, 1), value=UNKNOWN)
    with trainer.seeded(f"{name}/auxiliary"):
        heads = AuxiliaryHeads(shown.outputs.size, cell_width, trunk.size).to(trainer.device)

    def loss(batch: np.ndarray) -> dict[str, Tensor]:
        grid, wanted = grids[upload(batch, trainer.device)], targets[batch]
        seen = frames.past(rows[batch])
        with trainer.autocast(trunk.autocasts):
            cells = trunk.cells(seen, grid)
            features = trunk.summarise(cells, grid).float()
        logits = policy.head(features)
        cloning = F.nll_loss(heads.with_label_noise(logits), wanted)
        around = heads.loss_around(features, targets[indices[frames.windows.neighbours(rows[batch], AROUND)]])
        known = np.flatnonzero(slots[batch] != UNKNOWN)
        moving = grid[upload(known, trainer.device)].insides(foregrounds[slots[batch[known]]] / 255)
        predicted = heads.foreground(cells.index_select(0, upload(known, trainer.device)).float())
        error = (predicted - moving).square().mean((1, 2, 3)).sum() / len(batch)
        total = cloning + AROUND_WEIGHT * around + foreground_weight * error
        parts = {"cloning": cloning, "around": around, "foreground": error, **shown.outputs.scores(logits, wanted)}
        return {"loss": total, **parts, "features": features, "outputs": logits, "actions": wanted}

    trainer.fit(name, nn.ModuleList([policy, heads]), loss, in_turns(weights, schedule, rng), schedule)


def _balanced(frames: Frames, rows: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, lower in long episodes. Those show one level, and often someone stuck."""
    usual = np.median(frames.windows.episode_lengths(np.flatnonzero(frames.windows.steps == 0)))
    weights = np.clip((usual / frames.windows.episode_lengths(rows)) ** LENGTH_PENALTY, LEAST_WEIGHT, 1)
    return weights / weights.sum()


def _surveyed(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most about `count` indices into `weights`, in order and in runs that share their frames."""
    starts = rng.choice(len(weights), -(-count // RUN), p=weights)
    return np.unique((RUN * (starts[:, None] // RUN) + np.arange(RUN)).clip(max=len(weights) - 1))


def _inverse(chosen: np.ndarray, size: int) -> np.ndarray:
    """Where in `chosen` each number below `size` is. Any other, and `UNKNOWN` itself, gives `UNKNOWN`."""
    indices = np.full(size + 1, UNKNOWN)
    indices[chosen] = np.arange(len(chosen))
    return indices
