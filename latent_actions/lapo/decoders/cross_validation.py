"""Cross-validating decoders on the labels, for any action space, and choosing an ensemble of the best."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from latent_actions.lapo.decoders.base import TrainingSet
from latent_actions.lapo.decoders.ensemble import Choice, Ensemble, Member
from latent_actions.lapo.decoders.features import TRANSITION
from latent_actions.lapo.demonstrations import left_out_of_stage_1
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.runtime.progress import progress_bar

FOLDS, BLOCKS, ENOUGH_HELD_OUT = 4, 40, 400
PLENTY = 4000
"""With so many labels a tenth is held out, and a decoder that has seen the rest is not fitted again."""
JUDGED_AFTER, BEHIND = 32, 1.5
"""Once it has been tried on so many labels, a decoder is dropped if it is this many standard errors behind the best."""
SURE_AFTER = 64
"""A score on so many labels can spare the decoders that are yet to be tried."""
PICKS, EQUAL, COMPARED_ROWS = 3, 0.02, 2000

Fold = tuple[np.ndarray, np.ndarray]
"""The places, among the labels, of those to fit on and of those to hold out."""


@dataclass(frozen=True)
class CrossValidation:
    """
    Attributes:
        estimates: Each decoder's, of the held-out labels, fold after fold. Those of one that was dropped stop short.
        members: Each decoder as it was fitted for its last fold.
    """

    training: TrainingSet
    folds: Sequence[Fold]
    estimates: Mapping[Choice, Tensor]
    members: Mapping[Choice, Member]

    @cached_property
    def truth(self) -> Tensor:
        return self.training.labels.actions[np.concatenate([held_out for _, held_out in self.folds])]

    @property
    def finishers(self) -> list[Choice]:
        return [choice for choice, estimates in self.estimates.items() if len(estimates) == len(self.truth)]

    @cached_property
    def weights(self) -> dict[Choice, float]:
        return self._weights(np.arange(len(self.truth)))

    @cached_property
    def ensemble_estimates(self) -> Tensor:
        """Of the held-out labels, each part by the ensemble that the other parts choose.

        The ensemble that all of them choose would be flattered by them.
        """
        places = np.arange(len(self.truth))

        def estimated(part: np.ndarray) -> Tensor:
            weights = self._weights(np.setdiff1d(places, part))
            return torch.stack([weight * self.estimates[choice][part] for choice, weight in weights.items()]).sum(0)

        return torch.cat([estimated(part) for part in np.array_split(places, FOLDS)])

    def ensemble(self, *, refit: bool = True) -> Ensemble:
        """With its members fitted on all the labels, if they are to be `refit` and those are few."""
        refit = refit and len(self.training.labels.rows) < PLENTY
        members = [choice.fitted(self.training) if refit else self.members[choice] for choice in self.weights]
        return Ensemble(list(zip(members, self.weights.values(), strict=True)), self.training.labelled.sources)

    def errors(self, estimates: Tensor) -> Tensor:
        """The squared error on each of the first labels. For a choice that is the Brier score."""
        return (estimates - self.training.labels.spec.vectors(self.truth[: len(estimates)])).square().sum(1)

    def score(self, estimates: Tensor) -> float:
        spec = self.training.labels.spec
        return spec.score(spec.nearest(estimates).cpu().numpy(), self.truth[: len(estimates)].cpu().numpy())

    def regret(self, source: str) -> float:
        """How far the best decoder of this source scored below the ensemble, on the labels that it was tried on."""
        own = [estimates for choice, estimates in self.estimates.items() if choice.source == source]
        return min((self.score(self.ensemble_estimates[: len(one)]) - self.score(one) for one in own), default=1)

    @cached_property
    def disagreement(self) -> float:
        """The largest share of the recordings in which two decoders that scored about equally find different actions.

        They agree where the labels were, so this shows how much of the recordings lies elsewhere. It is 0 but for
        Discrete actions and state vectors, as decoders of images differ a good deal anywhere.
        """
        recordings = self.training.unlabelled
        if TRANSITION not in recordings.sources or not self.training.labels.spec.categorical:
            return 0
        scores = {choice: self.score(estimates) for choice, estimates in self.estimates.items()}
        good = (self.members[choice] for choice, score in scores.items() if score >= max(scores.values()) - EQUAL)
        rows = np.arange(0, len(recordings.data), 1 + len(recordings.data) // COMPARED_ROWS)
        found = torch.stack([member.estimate(recordings, rows).argmax(1) for member in good])
        return (found[:, None] != found).float().mean(2).max().item()

    def is_worth_trying(self, choice: Choice) -> bool:
        scores = (self.score(self.estimates[other]) for other in self.finishers if len(self.truth) >= SURE_AFTER)
        return all(score < choice.kind.tried_below for score in scores)

    def is_behind(self, estimates: Tensor) -> bool:
        if not self.finishers or len(estimates) < JUDGED_AFTER:
            return False
        best = min(
            (self.errors(self.estimates[choice]) for choice in self.finishers), key=lambda one: one.mean().item()
        )
        gaps = self.errors(estimates) - best[: len(estimates)]
        return bool(gaps.mean() > BEHIND * gaps.std() / len(gaps) ** 0.5)

    def _weights(self, places: np.ndarray) -> dict[Choice, float]:
        """Caruana's ensemble selection: add whichever decoder helps most, be it one that is in already."""
        picked: list[Choice] = []

        def error(choice: Choice) -> float:
            mean = torch.stack([self.estimates[one] for one in [*picked, choice]]).mean(0)
            return self.errors(mean)[places].mean().item()

        for _ in range(PICKS):
            picked.append(min(self.finishers, key=error))
        return {choice: times / PICKS for choice, times in Counter(picked).items()}


def cross_validate(training: TrainingSet, choices: Sequence[Choice], *, draft: bool = False) -> CrossValidation:
    """Try each decoder in turn, for as many folds as it keeps up with the best so far. A `draft` has one fold."""
    trainer, labels = training.trainer, training.labels
    quiet = replace(training, trainer=replace(trainer, progress=False, log_dir=None))
    estimates: dict[Choice, Tensor] = {}
    members: dict[Choice, Member] = {}
    validation = CrossValidation(training, folds_for(training)[: 1 if draft else None], estimates, members)
    with progress_bar("decoder/cross-validation", len(choices), trainer.progress, lasting=not draft) as advance:
        for choice in choices:
            parts = []
            for fitted_on, held_out in validation.folds if validation.is_worth_trying(choice) else ():
                members[choice] = choice.fitted(quiet[fitted_on])
                parts.append(members[choice].estimate(training.labelled, labels.rows[held_out]))
                estimates[choice] = torch.cat(parts)
                if validation.is_behind(estimates[choice]):
                    break
            advance(1)
    if not draft:
        trainer.log("decoder", {f"held out, {one.title}": validation.score(found) for one, found in estimates.items()})
    return validation


def folds_for(training: TrainingSet) -> list[Fold]:
    """Neighbouring labels stay together, as an agent's consecutive steps are much alike."""
    count = len(training.labels.rows)
    places, sources = np.arange(count), training.labelled.sources.values()
    if any(isinstance(source, LatentActionModel) and source.fits_features_to_labels for source in sources):
        masks = [left_out_of_stage_1(count)]
    else:
        total = 10 if count >= PLENTY else FOLDS
        blocks = places // max(1, count // BLOCKS) % total
        masks = [blocks == fold for fold in reversed(range(total))][: -(-ENOUGH_HELD_OUT * total // count)]
    return [(places[~mask], places[mask]) for mask in masks]
