"""Cross-validating the candidates, dropping the losers early, and blending the best."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from latent_actions.lapo.labelling.blend import Blend
from latent_actions.lapo.labelling.candidates import Candidate, Classifier, Inverse, Joint, Lesson, Process, Table
from latent_actions.lapo.labelling.views import TRANSITION, Source, Transitions
from latent_actions.runtime.progress import progress_bar

FEWEST_LABELS, MANY_LABELS = 24, 400
"""Fewer cannot tell the candidates apart. With many, a network can beat a Gaussian process on hundreds of features."""
FOLDS, BLOCKS, ENOUGH_HELD_OUT, MOST_HELD_OUT = 4, 40, 400, 2000
JUDGED_AFTER, BEHIND = 16, 1.5
"""Once so many labels have been held out, a candidate goes if it is this many standard errors behind the best."""
PICKS, FLAWLESS, EQUAL = 3, 64, 0.02

Entry = tuple[type[Candidate], str]


@dataclass(frozen=True)
class Standing:
    """A candidate's accuracy on the labels that were `held_out` while it was in the contest, and its final weight."""

    title: str
    accuracy: float
    held_out: int
    weight: float


@dataclass(frozen=True)
class Contest:
    """
    Attributes:
        guesses: For every entry, the probabilities that it gave to the first so many of the `held_out` labels.
        held_out: Places among the lesson's labels, fold after fold.
        members: Each entry as it was fitted for the last fold that it ran in.
    """

    lesson: Lesson
    guesses: Mapping[Entry, Tensor]
    held_out: np.ndarray
    weights: Mapping[Entry, float]
    members: Mapping[Entry, Candidate]

    @property
    def blended(self) -> Tensor:
        """The probabilities that the blend gave to the `held_out` labels."""
        return torch.as_tensor(sum(weight * self.guesses[entry] for entry, weight in self.weights.items()))

    @property
    def correct(self) -> Tensor:
        return self._right(self.blended)

    def accuracy(self, entry: Entry) -> float:
        return self._right(self.guesses[entry]).float().mean().item()

    @property
    def standings(self) -> list[Standing]:
        found = (
            Standing(entry[0].title(entry[1]), self.accuracy(entry), len(guesses), self.weights.get(entry, 0.0))
            for entry, guesses in self.guesses.items()
        )
        return sorted(found, key=lambda one: (-one.weight, -one.held_out, -one.accuracy))

    @property
    def disputed(self) -> float:
        """The largest share of the recordings on which two candidates that did about equally well differ.

        They agree where the labels were, so this shows how much of the recordings lies elsewhere. It is 0 but for state
        vectors, as readers of images differ a good deal anywhere.
        """
        if TRANSITION not in (views := self.lesson.videos).sources:
            return 0
        scores = {entry: self.accuracy(entry) for entry in self.members}
        good = (self.members[entry] for entry, score in scores.items() if score >= max(scores.values()) - EQUAL)
        rows = np.arange(0, len(views.data), 1 + len(views.data) // MOST_HELD_OUT)
        read = torch.stack([member.probabilities(views, rows).argmax(1) for member in good])
        return (read[:, None] != read).float().mean(2).max().item()

    def regret(self, source: str) -> float:
        """How much less accurate than the blend the best reader of this source was, on the labels that it was given."""
        own = (guesses for (kind, name), guesses in self.guesses.items() if name == source and kind is not Inverse)
        return min((self.correct[: len(one)].float() - self._right(one).float()).mean().item() for one in own)

    def blend(self, *, refit: bool = True) -> Blend:
        """The winners, fitted on all the labels if they are to be `refit`."""
        members = [kind.fitted(name, self.lesson) if refit else self.members[kind, name] for kind, name in self.weights]
        return Blend(members, list(self.weights.values()), self.lesson.labelled.sources)

    def _right(self, guesses: Tensor) -> Tensor:
        return guesses.argmax(1) == self.lesson.labels.actions[self.held_out[: len(guesses)]]


def entries(sources: Mapping[str, Source], labels: int, *, draft: bool) -> list[Entry]:
    """The first is the table of the first source. A `draft` does without the slow ones."""
    found: list[Entry] = []
    for name, source in sources.items():
        plain = isinstance(source, Transitions)
        kinds = {
            Table: not plain,
            Process: True,
            Classifier: (plain or labels >= MANY_LABELS) and not (draft and not plain),
            Joint: source.layout is not None and (not draft or (labels >= MANY_LABELS and not plain)),
        }
        found += [(kind, name) for kind, suits in kinds.items() if suits]
    return found + [(Inverse, next(iter(sources)))] * (not draft)


def folds_of(count: int) -> list[np.ndarray]:
    """Neighbouring labels stay together, as an agent's consecutive steps are much alike."""
    places = np.arange(count)
    parts = [places[places // max(1, count // BLOCKS) % FOLDS == fold] for fold in reversed(range(FOLDS))]
    return [part[:: 1 + (len(part) - 1) // MOST_HELD_OUT] for part in parts][: -(-ENOUGH_HELD_OUT * FOLDS // count)]


def training_places(count: int, fold: int) -> np.ndarray:
    places = np.arange(count)
    return places[places // max(1, count // BLOCKS) % FOLDS != FOLDS - 1 - fold]


def hold_contest(lesson: Lesson, *, draft: bool = False) -> Contest:
    """Candidates are compared by the Brier score, which is less noisy than accuracy. A `draft` has one fold."""
    labels, trainer = lesson.labels, lesson.trainer
    quiet, count = replace(lesson, trainer=replace(trainer, progress=False, log_dir=None)), len(labels.rows)
    running, folds = entries(lesson.labelled.sources, count, draft=draft), folds_of(count)[: 1 if draft else None]
    guesses: dict[Entry, Tensor] = {}
    members, total = {}, len(running)
    with progress_bar("decoder/contest", total * len(folds), trainer.progress, lasting=not draft) as advance:
        for number, fold in enumerate(folds):
            for entry in running:
                members[entry] = entry[0].fitted(entry[1], quiet.on(training_places(count, number)))
                new = members[entry].probabilities(lesson.labelled, labels.rows[fold])
                guesses[entry] = torch.cat([guesses[entry], new]) if number else new
                advance(1)
            advance(total - len(running))
            held_out = np.concatenate(folds[: number + 1])
            truth = F.one_hot(labels.actions[held_out], labels.spec.size)
            if len(held_out) >= JUDGED_AFTER and number + 1 < len(folds):
                running = _still_in(running, guesses, truth)
    contest = Contest(lesson, guesses, held_out, _weights(running, guesses, truth), members)
    if not draft:
        trainer.log("decoder", {f"held out, {one.title}": one.accuracy for one in contest.standings})
    return contest


def _brier(guesses: Tensor, truth: Tensor) -> Tensor:
    return (guesses - truth).square().sum(1)


def _still_in(running: list[Entry], guesses: Mapping[Entry, Tensor], truth: Tensor) -> list[Entry]:
    """The tables cost nothing, and stay. The networks go if a table has made no mistake in many guesses."""
    tables = (guesses[entry].argmax(1) for entry in running if entry[0] is Table)
    if len(truth) >= FLAWLESS and any((guessed == truth.argmax(1)).all() for guessed in tables):
        running = [entry for entry in running if entry[0] in (Table, Process)]
    scores = {entry: _brier(guesses[entry], truth) for entry in running}
    best = min(scores.values(), key=lambda score: score.mean().item())

    def close(gaps: Tensor) -> bool:
        return bool(gaps.mean() <= BEHIND * gaps.std() / len(gaps) ** 0.5)

    return [entry for entry in running if entry[0] is Table or close(scores[entry] - best)]


def _weights(running: list[Entry], guesses: Mapping[Entry, Tensor], truth: Tensor) -> dict[Entry, float]:
    """Caruana's ensemble selection: add whichever helps most, be it one that is in already."""
    picked: list[Entry] = []

    def score(entry: Entry) -> float:
        return _brier(torch.stack([guesses[one] for one in [*picked, entry]]).mean(0), truth).mean().item()

    for _ in range(PICKS):
        picked.append(min(running, key=score))
    return {entry: times / PICKS for entry, times in Counter(picked).items()}
