"""Measuring a `Fit`. Nothing that is kept learns here."""

from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from scipy.stats import binomtest
from torch import Tensor
from torch.nn import functional as F

from latent_actions.data import Trajectories
from latent_actions.data.windows import Windows
from latent_actions.identifiability.fit import Fit, Missed
from latent_actions.lapo.decoders.gaussian_process import SUPPORT, GroupedProcess
from latent_actions.lapo.decoders.selection import decoder_class, fit_decoder
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.labelling.candidates import Inverse, Lesson
from latent_actions.lapo.labelling.contest import Contest, folds_of, training_places
from latent_actions.lapo.model import LAPO
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer, in_batches, sample_rows, threads_for

FEWEST_HELD_OUT, MOST_LABELS, MOST_STEPS, MOST_IMAGE_STEPS = 8, 10_000, 1000, 300
DRAWS, CLONING_ROWS, SELDOM = 200, 2000, 0.1
LEAST_SHIFT_GAIN, STANDARD_ERRORS = 0.1, 3.0


def measured_fit(
    model: LAPO, labels: Labels, head: str, held_out: Trajectories | None, *, own_steps: bool
) -> Fit | None:
    """Of the decoder that `model` has just fitted on the `labels`. None where they are too few."""
    trainer = replace(model.trainer, log_dir=None)
    if model.contest:
        fit: Fit | None = contest_fit(trainer, model.contest, own_steps)
    else:
        fit = held_out_fit(
            trainer, model.require_dynamics("A verdict"), labels, head if labels.spec.categorical else "auto"
        )
    cloning = held_out_agreement(model, held_out) if fit and held_out and labels.spec.categorical else None
    return fit and replace(fit, own_steps=own_steps, cloning=cloning)


def held_out_fit(trainer: Trainer, model: LatentActionModel, labels: Labels, head: str = "auto") -> Fit | None:
    """Of a decoder that is fitted on four fifths of the known actions, and scored on the rest."""
    rng, spec = trainer.rng("fit"), labels.spec
    fitted, held_out = (part[sample_rows(np.arange(len(part.rows)), MOST_LABELS, rng)] for part in labels.split())
    kind = decoder_class(head, model.categorical, spec, len(labels.rows))
    if len(held_out.rows) < FEWEST_HELD_OUT or kind.conditions_on == "state":
        return None
    with threads_for(model.preprocessing):
        decoder = fit_decoder(trainer, kind, model, None, fitted)
        read = model.inferred(
            labels.data, lambda found: decoder.most_likely(found.features, found.latent), held_out.rows
        )
    inferred, actions = read.cpu().numpy(), held_out.actions.cpu().numpy()
    state_only = spec.score(_from_state(trainer, model, fitted, held_out).cpu().numpy(), actions)
    if spec.categorical:
        return _of_accuracy(read, held_out.actions, state_only, labels)
    draws = rng.integers(len(actions), size=(DRAWS, len(actions)))
    low, high = np.percentile([spec.score(inferred[draw], actions[draw]) for draw in draws], [2.5, 97.5]).tolist()
    return Fit(spec.score_name, spec.score(inferred, actions), (low, high), state_only, len(actions))


def _of_accuracy(read: Tensor, truth: Tensor, state_only: float, labels: Labels) -> Fit:
    right, count = int((read == truth).sum()), len(truth)
    low, high = map(float, binomtest(right, count).proportion_ci(method="wilson"))
    commonest = labels.actions.bincount().max().item() / len(labels.rows)
    fit = Fit("accuracy", right / count, (low, high), state_only, count, labels=len(labels.rows), commonest=commonest)
    return replace(fit, missed=missed_actions(*(labels.spec.to_env(part.cpu().numpy()) for part in (read, truth))))


def missed_actions(read: np.ndarray, truth: np.ndarray) -> tuple[Missed, ...]:
    """The commonest first. The accuracy hides them, as a rare action may be the one that scores."""
    found = []
    for action, count in Counter(truth.tolist()).most_common():
        guesses = Counter(read[truth == action].tolist())
        if count >= FEWEST_HELD_OUT and guesses[action] <= SELDOM * count:
            found.append(Missed(action, count, guesses[action], guesses.most_common(1)[0][0]))
    return tuple(found)


def contest_fit(trainer: Trainer, contest: Contest, own_steps: bool) -> Fit:
    lesson = replace(contest.lesson, trainer=replace(trainer, progress=False))
    labels, model = lesson.labels, next(iter(lesson.labelled.sources.values()))
    assert isinstance(model, LatentActionModel)
    # Two folds, as each takes a network.
    folds = folds_of(len(labels.rows))[:2]
    guessed = [
        _from_state(trainer, model, labels[training_places(len(labels.rows), number)], labels[fold])
        for number, fold in enumerate(folds)
    ]
    state_only = (torch.cat(guessed) == labels.actions[np.concatenate(folds)]).float().mean().item()
    with threads_for(model.preprocessing):
        gain, shift = _gain(lesson, contest), None if own_steps else _better_shift(lesson)
    fit = _of_accuracy(contest.blended.argmax(1), labels.actions[contest.held_out], state_only, labels)
    # A network on few labels can do worse than a guess that needs no state at all.
    fit = replace(fit, state_only=max(state_only, fit.commonest or 0), disputed=contest.disputed if own_steps else 0)
    return replace(fit, gain=gain, shift=shift, contest=tuple(contest.standings))


def _from_state(trainer: Trainer, model: LatentActionModel, fitted: Labels, held_out: Labels) -> Tensor:
    spec, states = fitted.spec, Frames(fitted.data, model.preprocessing, trainer.device)
    images = spec.categorical and model.preprocessing.image_size is not None
    steps = min(MOST_IMAGE_STEPS if images else MOST_STEPS, len(fitted.rows) * (1 if spec.categorical else 2))
    settings = Settings(policy_steps=steps, network="cnn" if images else "auto").for_actions(spec)
    shown = Demonstrations(states, fitted.rows, fitted.actions, spec)
    policy = behaviour_cloning(
        trainer,
        "decoder/verdict/state only" if spec.categorical else "diagnosis/state only, true actions",
        shown,
        settings,
    )
    return spec.distribution(policy.outputs(states, held_out.rows)).mode


def _gain(lesson: Lesson, contest: Contest) -> float:
    """The best of the quick candidates is fitted again on half of its labels."""
    labels, count = lesson.labels, len(lesson.labels.rows)
    truth = F.one_hot(labels.actions[contest.held_out], labels.spec.size)

    def error(guesses: Tensor) -> float:
        return (guesses - truth).square().sum(1).mean().item() / 2

    quick = {entry: one for entry, one in contest.guesses.items() if entry[0] is not Inverse and len(one) == len(truth)}
    kind, source = entry = min(quick, key=lambda entry: error(quick[entry]))
    halved = [
        kind.fitted(source, lesson.on(training_places(count, number)[::2])).probabilities(
            lesson.labelled, labels.rows[fold]
        )
        for number, fold in enumerate(folds_of(count))
    ]
    return error(torch.cat(halved)) - error(quick[entry])


def _better_shift(lesson: Lesson) -> tuple[int, float, float] | None:
    """The candidates see the steps around a label's own, so they would read shifted labels well. This sees one."""
    labels, sources = lesson.labels, lesson.labelled.sources
    name = next((name for name, source in sources.items() if source.layout), None)
    rows = Windows(labels.data).neighbours(labels.rows, np.arange(-1, 2))
    whole = np.flatnonzero((rows >= 0).all(1))[:SUPPORT]
    if name is None or (layout := sources[name].layout) is None or len(whole) < 2 * FEWEST_HELD_OUT:
        return None
    actions, ends = labels.actions[whole], np.cumsum(layout.groups)
    groups = np.array(layout.groups)[(ends > layout.context) & (ends <= layout.context + layout.outcome)].tolist()

    def accuracy(column: int) -> float:
        features = lesson.labelled(name, rows[whole, column])[0][:, layout.context : layout.context + layout.outcome]
        process, latents = GroupedProcess(1, groups, labels.spec).to(features.device), torch.ones_like(features[:, :1])
        process.fit(lesson.trainer, features, latents, actions)
        return process.leave_one_out_accuracy(features, latents, actions)

    earlier, own, later = map(accuracy, range(3))
    best, shift = max((earlier, 1), (later, -1))
    luck = STANDARD_ERRORS * ((best * (1 - best) + own * (1 - own)) / len(whole)) ** 0.5
    return (shift, best, own) if best - own > max(LEAST_SHIFT_GAIN, luck) else None


def held_out_agreement(model: LAPO, held_out: Trajectories) -> float:
    count = 1 + np.searchsorted(np.cumsum([len(episode) for episode in held_out.episodes]), CLONING_ROWS)
    some = Trajectories(held_out.episodes[:count], capture=held_out.capture)
    actor = model.require_actor("A verdict")
    states = Frames(some, actor.config.seen, model.device)
    taken = in_batches(lambda rows: actor(states.past(rows)).argmax(1), states.rows, states.batch_size)
    return float((taken.cpu().numpy() == model.codes_and_actions(some)[1]).mean())
