"""Whether each action belongs to its own transition, or to the one before or after."""

from functools import cached_property

import numpy as np

from latent_actions.data.checks.sample import features
from latent_actions.data.episode import Episode

SHIFTS = (1, 0, -1)
"""The `action_shift` that is right if a label fits the transition before its own, its own, or the one after."""
FEWEST_LABELS, MOST_LABELS, MOST_CLASSES = 48, 2000, 32
FOLDS, HIDDEN_UNITS, PENALTIES = 4, 96, (0.003, 0.1, 3, 100)
BETTER, LEAST_GAIN, STANDARD_ERRORS, STRETCHES = 0.75, 0.05, 3, 24
MISALIGNED = (
    "The actions fit the transition a row {side} than their own (R² {best:.2f} against {own:.2f}), as when {cause}; "
    "give `action_shift` as {shift}{otherwise}."
)
CAUSES = {
    1: {"side": "earlier", "cause": "each row holds the action that led to it"},
    -1: {"side": "later", "cause": "each row holds the next row's action, or actions take effect a step late"},
}


class Alignment:
    """Fits an inverse dynamics model three times, to predict each label from one of the transitions around it.

    A label that is in its place follows from its own transition, through the dynamics or through the demonstrator's
    policy, at least about as well as from either neighbour.
    """

    def __init__(self, given: int | None = None) -> None:
        """`given` is the `action_shift` that the episodes were read with. 0 vouches for them."""
        self.given = given
        self._windows: list[np.ndarray] = []
        self._labels: list[np.ndarray] = []
        self._count = 0

    def add(self, episode: Episode) -> None:
        rows = 1 + np.flatnonzero(episode.labelled[1:-1])[: MOST_LABELS - self._count]
        if len(rows) and episode.actions is not None and self.given != 0:
            needed, places = np.unique(rows[:, None] + np.arange(-1, 3), return_inverse=True)
            self._windows.append(features(episode.observations, needed)[places.reshape(-1, 4)])
            self._labels.append(episode.actions[rows])
            self._count += len(rows)

    @cached_property
    def finding(self) -> tuple[int, str] | None:
        """The `action_shift` that fits clearly better than none, and a sentence about it. Ask once all are added."""
        if (errors := self._errors()) is None:
            return None
        own, shift = errors[0], min((1, -1), key=lambda shift: errors[shift].mean())
        gains = own - errors[shift]
        # Neighbouring rows are alike, so stretches of them count as one measurement each.
        stretches = [part.mean() for part in np.array_split(gains, STRETCHES)]
        # Few labels also make the models differ by luck, which the stretches do not show.
        luck = max(STANDARD_ERRORS * np.std(stretches, ddof=1) / STRETCHES**0.5, 2 / len(gains) ** 0.5)
        least = max((1 - BETTER) * own.mean(), LEAST_GAIN, luck)
        best = 1 - errors[shift].mean()
        if gains.mean() < least or best < 1 - BETTER:
            return None
        cure = {"shift": (self.given or 0) + shift, "otherwise": "" if self.given else ", or as 0 to keep them there"}
        return shift, MISALIGNED.format(**CAUSES[shift], **cure, best=best, own=max(0, 1 - own.mean()))

    def _errors(self) -> dict[int, np.ndarray] | None:
        """For each shift, every label's held-out squared error as a share of the labels' variance."""
        if self._count < FEWEST_LABELS or len({labels.shape[1:] for labels in self._labels}) > 1:
            return None
        windows, targets = np.concatenate(self._windows), _targets(np.concatenate(self._labels))
        if not targets.any():
            return None
        return {shift: _held_out_errors(windows[:, at], windows[:, at + 1], targets) for at, shift in enumerate(SHIFTS)}


def _targets(labels: np.ndarray) -> np.ndarray:
    """Centred, with a total variance of one."""
    if labels.dtype.kind == "f":
        targets = _standardised(labels.astype(np.float64))
    else:
        parts = labels.reshape(len(labels), -1).T
        targets = np.hstack([part[:, None] == np.unique(part)[:MOST_CLASSES] for part in parts]).astype(np.float64)
    targets = targets - targets.mean(0)
    return targets / (np.sqrt(targets.var(0).sum()) or 1)


def _standardised(values: np.ndarray) -> np.ndarray:
    spread = values.std(0)
    return (values - values.mean(0)) / np.where(spread > 1e-9 * np.abs(values).max(0), spread, np.inf)


def _held_out_errors(before: np.ndarray, after: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Of ridge regression on the transition and on random rectified features of it, by cross-validation."""
    inputs = _standardised(np.hstack([before, after - before])).clip(-5, 5)
    rng, units = np.random.default_rng(0), min(HIDDEN_UNITS, len(inputs) // 8)
    hidden = inputs @ rng.normal(size=(inputs.shape[1], units)) / np.sqrt(inputs.shape[1]) + rng.normal(size=units) / 2
    design = np.hstack([inputs, hidden.clip(0), np.ones((len(inputs), 1))])
    gram, moments = design.T @ design, design.T @ targets
    errors = np.empty((len(PENALTIES), len(design)))
    for fold in np.array_split(np.arange(len(design)), FOLDS):
        held = design[fold]
        values, vectors = np.linalg.eigh(gram - held.T @ held)
        projected = vectors.T @ (moments - held.T @ targets[fold])
        for index, penalty in enumerate(PENALTIES):
            guesses = held @ (vectors @ (projected / (values[:, None] + penalty)))
            errors[index, fold] = np.square(guesses.clip(targets.min(0), targets.max(0)) - targets[fold]).sum(1)
    return errors[errors.mean(1).argmin()]
