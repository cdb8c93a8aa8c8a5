"""Whether labels belong to the transition that they stand beside."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from latent_actions.data import Trajectories
from latent_actions.lapo.decoders.gaussian_process import TUNED_ON, GaussianProcessDecoder
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.describers.patches import PatchDescriber
from latent_actions.lapo.describers.symbols import SymbolDescriber
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer, threads_for

FEWEST_LABELS, LEAST_FIT, STANDARD_ERRORS = 24, 0.4, 3.0
LEAST_GAIN = {1: 0.05, -1: 0.55}
"""In R², by the shift. An action cannot show before it is taken, but with inertia it often shows better after."""


def misalignment(labelled: Trajectories, action_space: spaces.Space | None) -> tuple[int, str] | None:
    """The `action_shift` with which a decoder reads the labels clearly better, if any, and a sentence about it.

    A run's decoders see the steps around a label's own, so they would learn shifted labels well. This one sees one.
    """
    trainer = Trainer(0, torch.device("cpu"))
    places = [(episode, step) for episode in labelled.episodes for step in np.flatnonzero(episode.labelled[1:-1])]
    if len(places) < FEWEST_LABELS:
        return None
    chosen = (places[index] for index in trainer.rng("labels").permutation(len(places))[:TUNED_ON])
    threes = [episode.cut(step, step + 3) for episode, step in chosen]
    data = Trajectories(threes, action_space=labelled.action_space, capture=labelled.capture)
    labels = Labels.of(data, action_space, trainer.device)
    actions, errors = labels.actions[labels.rows % 3 == 1], []
    targets, latents = labels.spec.vectors(actions), torch.ones(len(actions), 1)
    with threads_for(data.preprocessing), trainer.seeded("alignment"):
        described, groups = _described(data, trainer)
        for features in described.unflatten(0, (-1, 3)).unbind(1):
            decoder = GaussianProcessDecoder(1, features.shape[1], labels.spec, groups)
            decoder.fit(trainer, features, latents, actions)
            misses = decoder.leave_one_out(features, latents, actions) - targets
            errors.append((misses.square().sum(1) / (targets.var(0).sum() + 1e-6)).numpy())
    own, shift = errors[1], 1 if errors[0].mean() < errors[2].mean() else -1
    gains, best = own - errors[1 - shift], 1 - errors[1 - shift].mean()
    luck = STANDARD_ERRORS * gains.std() / len(gains) ** 0.5
    if not (best > LEAST_FIT and gains.mean() > max(LEAST_GAIN[shift], LEAST_FIT * own.mean(), luck)):
        return None
    side, held = ("earlier", "that led to it") if shift == 1 else ("later", "of the next row")
    return shift, (
        f"The labels fit the transition a row {side} than their own (R² {best:.2f} against {1 - own.mean():.2f}). If "
        f"each row holds the action {held}, give --action-shift {shift}; if they are right as they are, give 0."
    )


@torch.no_grad()
def _described(data: Trajectories, trainer: Trainer) -> tuple[Tensor, tuple[int, ...]]:
    """(len(data), F) features of each transition alone, and the sizes of their groups."""
    seen = data.preprocessing
    frames, rows = Frames(data, seen, trainer.device), np.arange(len(data))
    if seen.image_size is None and not seen.symbolic:
        before, after = frames.around(rows, np.arange(2)).unbind(1)
        return torch.cat([before, after - before], 1), ()
    describer = (SymbolDescriber if seen.symbolic else PatchDescriber)(seen)
    describer.fit(frames, trainer.rng("description"))
    steps = (frames.around(batch, np.arange(2)) for batch in np.array_split(rows, len(rows) // 64))
    return torch.cat([describer(*step.unbind(1)) for step in steps]), describer.sizes
