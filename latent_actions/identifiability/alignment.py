"""Whether labels belong to the transition that they stand beside."""

from dataclasses import replace

import numpy as np
import torch

from latent_actions.data.windows import Windows
from latent_actions.errors import InputError
from latent_actions.lapo.decoders.base import TrainingSet
from latent_actions.lapo.decoders.gaussian_process import SUPPORT, GaussianProcessDecoder
from latent_actions.training import threads_for

FEWEST_LABELS, LEAST_GAIN, STANDARD_ERRORS = 16, 0.1, 3.0


def require_aligned(training: TrainingSet) -> None:
    """Refuse Discrete labels that fit the transition a row earlier or later clearly better than their own.

    Decoders see the steps around a label's own, so they would learn shifted labels well. This test sees one step.
    """
    labels, trainer = training.labels, replace(training.trainer, progress=False, log_dir=None)
    layouts = {name: getattr(source, "layout", None) for name, source in training.labelled.sources.items()}
    name = next((name for name, layout in layouts.items() if layout), None)
    rows = Windows(labels.data).neighbours(labels.rows, np.arange(-1, 2))
    whole = np.flatnonzero((rows >= 0).all(1))[:SUPPORT]
    if name is None or (layout := layouts[name]) is None or len(whole) < FEWEST_LABELS or not labels.spec.categorical:
        return
    actions, ends = labels.actions[whole], np.cumsum(layout.groups)
    groups = np.array(layout.groups)[(ends > layout.context) & (ends <= layout.context + layout.outcome)].tolist()

    def accuracy(column: int) -> float:
        features = training.labelled(name, rows[whole, column])[0][:, layout.context : layout.context + layout.outcome]
        process = GaussianProcessDecoder(1, layout.outcome, labels.spec, groups).to(features.device)
        process.fit(trainer, features, latents := torch.ones_like(features[:, :1]), actions)
        return (process.leave_one_out(features, latents, actions).argmax(1) == actions).float().mean().item()

    with threads_for(labels.data.preprocessing):
        earlier, own, later = map(accuracy, range(3))
    best, shift = max((earlier, 1), (later, -1))
    luck = STANDARD_ERRORS * ((best * (1 - best) + own * (1 - own)) / len(whole)) ** 0.5
    if best - own > max(LEAST_GAIN, luck):
        side, held = ("earlier", "that led to it") if shift == 1 else ("later", "of the next row")
        raise InputError(
            f"The labels fit the transition a row {side} than their own ({best:.0%} against {own:.0%}). If each row "
            f"holds the action {held}, give --action-shift {shift}; if they are right as they are, give 0."
        )
