"""How well codes match true actions: the paper's three desiderata as numbers."""

from dataclasses import dataclass

import numpy as np

IN_USE = 0.005
"""The least share of the transitions that makes a code count as in use."""


@dataclass(frozen=True)
class Scores:
    """One code for everything scores 1 on the first two, and many codes flatter the third: read them together.

    Attributes:
        determinism: The mean of the inverse model's highest probability. 1 for a quantised or clustered latent.
        disentanglement: Σ over a of max over â of p(â, a).
        informativeness: The accuracy on one half of the data of the code-to-action table of the other half.
        informativeness_when_random: The same, on the steps where the demonstrator acted at random, if known.
    """

    determinism: float
    disentanglement: float
    informativeness: float
    informativeness_when_random: float | None
    codes_in_use: int


def joint(codes: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct codes, and the (codes, actions) table of p(â, a)."""
    distinct, rows = np.unique(codes, return_inverse=True)
    table = np.zeros((len(distinct), actions.max() + 1))
    np.add.at(table, (rows, actions), 1 / len(codes))
    return distinct, table


def disentanglement(codes: np.ndarray, actions: np.ndarray) -> float:
    return float(joint(codes, actions)[1].max(0).sum())


def decoded_across_halves(codes: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Each transition's action as the other half's table reads its code; an unseen code gets the commonest."""
    guesses = np.zeros_like(actions)
    first = np.arange(len(codes)) < len(codes) // 2
    for fitted in (first, ~first):
        distinct, table = joint(codes[fitted], actions[fitted])
        rows = np.searchsorted(distinct, codes[~fitted]).clip(max=len(distinct) - 1)
        guesses[~fitted] = np.where(distinct[rows] == codes[~fitted], table.argmax(1)[rows], table.sum(0).argmax())
    return guesses


def accuracies(guesses: np.ndarray, actions: np.ndarray, explored: np.ndarray | None) -> tuple[float, float | None]:
    """On all steps, and on those where the demonstrator acted at random."""
    right = guesses == actions
    return float(right.mean()), float(right[explored].mean()) if explored is not None and explored.any() else None


def codes_in_use(codes: np.ndarray) -> np.ndarray:
    """Those that are in use, commonest first."""
    distinct, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return distinct[order][counts[order] >= IN_USE * len(codes)]


def score(codes: np.ndarray, confidence: np.ndarray, actions: np.ndarray, explored: np.ndarray | None) -> Scores:
    """From each held-out transition's likeliest code, its probability, the true action and whether it was random."""
    overall, when_random = accuracies(decoded_across_halves(codes, actions), actions, explored)
    in_use = len(codes_in_use(codes))
    return Scores(float(confidence.mean()), disentanglement(codes, actions), overall, when_random, in_use)
