"""Measuring a `Fit` from a decoder's cross-validation. Nothing that is kept learns here."""

from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from scipy.stats import binomtest

from latent_actions.data.sampling import sample_rows
from latent_actions.identifiability.fit import Fit, Missed, Tried
from latent_actions.identifiability.state_only import state_only_outputs
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.decoders.cross_validation import CrossValidation
from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.nn.frames import Frames
from latent_actions.spaces import ActionSpec
from latent_actions.training import Trainer, in_batches, threads_for

FEWEST_HELD_OUT, SELDOM = 8, 0.1
DRAWS, CLONING_ROWS, STATE_ONLY_FOLDS = 200, 2000, 2


def measure_fit(validation: CrossValidation, *, own_steps: bool = False) -> Fit:
    """Of the ensemble that `validation` chooses."""
    training, estimates = validation.training, validation.ensemble_estimates
    trainer, spec = replace(training.trainer, progress=False, log_dir=None), training.labels.spec
    found, truth = (actions.cpu().numpy() for actions in (spec.nearest(estimates), validation.truth))
    tried = (
        Tried(choice.title, validation.score(own), len(own), validation.weights.get(choice, 0.0))
        for choice, own in validation.estimates.items()
    )
    with threads_for(training.labels.data.preprocessing):
        state_only, gain = _state_only(trainer, validation), _gain(trainer, validation)
    # A network on few labels can do worse than a guess that needs no state at all.
    constant = _best_constant(spec, truth)
    return Fit(
        name=spec.score_name,
        score=spec.score(found, truth),
        interval=_interval(spec, found, truth, trainer.rng("fit")),
        state_only=max(state_only, constant),
        held_out=len(truth),
        own_steps=own_steps,
        labels=len(training.labels.rows),
        commonest=None if spec.continuous else constant,
        gain=gain,
        decoders=tuple(sorted(tried, key=lambda one: (-one.weight, -one.held_out, -one.score))),
        disputed=validation.disagreement if own_steps else 0,
        missed=missed_actions(spec.to_env(found), spec.to_env(truth)) if spec.categorical else (),
        parts=part_scores(spec, found, truth),
    )


def missed_actions(found: np.ndarray, truth: np.ndarray) -> tuple[Missed, ...]:
    """The commonest first. The accuracy hides them, as a rare action may be the one that scores."""
    missed = []
    for action, count in Counter(truth.tolist()).most_common():
        guesses = Counter(found[truth == action].tolist())
        if count >= FEWEST_HELD_OUT and guesses[action] <= SELDOM * count:
            missed.append(Missed(action, count, guesses[action], guesses.most_common(1)[0][0]))
    return tuple(missed)


def part_scores(spec: ActionSpec, found: np.ndarray, truth: np.ndarray) -> tuple[float | None, ...]:
    """For an action of several parts, each one's R² or accuracy. A continuous part that never varies has none."""
    if truth.ndim < 2 or truth.shape[1] < 2:
        return ()
    if not spec.continuous:
        return tuple((found == truth).mean(0).tolist())
    errors, varies = np.square(found - truth).mean(0), np.ptp(truth, axis=0) > 0
    return tuple(
        float(1 - errors[part] / truth[:, part].var()) if varies[part] else None for part in range(len(errors))
    )


def cloning_score(actor: Actor, shown: Demonstrations, rng: np.random.Generator) -> float:
    """How closely the agent takes the actions that it has cloned."""
    spec, places = actor.config.actions, sample_rows(np.arange(len(shown.rows)), CLONING_ROWS, rng)
    offsets = np.arange(1 - actor.config.seen.history, 1)

    def taken(rows: np.ndarray) -> torch.Tensor:
        return spec.distribution(actor(shown.frames.around(rows, offsets))).mode

    actions = in_batches(taken, shown.rows[places], shown.frames.batch_size)
    return spec.score(actions.cpu().numpy(), shown.actions[places].cpu().numpy())


def _interval(spec: ActionSpec, found: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    if spec.continuous:
        draws = rng.integers(len(truth), size=(DRAWS, len(truth)))
        low, high = np.percentile([spec.score(found[draw], truth[draw]) for draw in draws], [2.5, 97.5])
    else:
        low, high = binomtest(round(spec.score(found, truth) * len(truth)), len(truth)).proportion_ci(method="wilson")
    return float(low), float(high)


def _best_constant(spec: ActionSpec, truth: np.ndarray) -> float:
    return 0.0 if spec.continuous else float(np.unique(truth, axis=0, return_counts=True)[1].max() / len(truth))


def _state_only(trainer: Trainer, validation: CrossValidation) -> float:
    labels, settings = validation.training.labels, validation.training.settings
    states = Frames(labels.data, labels.data.preprocessing.for_policy(settings.policy_frames), trainer.device)
    outputs = []
    for fitted_on, held_out in validation.folds[:STATE_ONLY_FOLDS]:
        shown = Demonstrations(states, labels.rows[fitted_on], labels.actions[fitted_on], labels.spec)
        outputs.append(state_only_outputs(trainer, "decoder/state only", shown, states, labels.rows[held_out]))
    return validation.score(labels.spec.vectors(labels.spec.distribution(torch.cat(outputs)).mode))


def _gain(trainer: Trainer, validation: CrossValidation) -> float | None:
    """The best of the quick decoders is fitted again on half of its labels."""
    training, rows = replace(validation.training, trainer=trainer), validation.training.labels.rows
    errors = {
        choice: validation.errors(validation.estimates[choice]).mean().item()
        for choice in validation.finishers
        if not choice.kind.slow
    }
    if not errors:
        return None
    best = min(errors, key=errors.__getitem__)
    halved = [
        best.fitted(training[fitted_on[::2]]).estimate(training.labelled, rows[held_out])
        for fitted_on, held_out in validation.folds
    ]
    spec = training.labels.spec
    # In the units of the score. A wrong choice adds 2 to the Brier score.
    unit = spec.vectors(validation.truth).var(0).sum().item() if spec.continuous else 2
    return (validation.errors(torch.cat(halved)).mean().item() - errors[best]) / max(unit, 1e-12)
