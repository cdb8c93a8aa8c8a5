"""Linear discriminant analysis of (N, D) values, whose (N,) labels are their environments."""

import numpy as np
from scipy import linalg, special


def discriminants(values: np.ndarray, labels: np.ndarray, size: int) -> np.ndarray:
    """(D, size) the map to the directions that best tell the environments apart, each of unit spread within one.

    The covariance is shrunk by its mean variance. Without that, the best directions are a sensor's faint curvature.
    """
    means, places, within = _scatter(values, labels)
    shrunk, last = within + np.trace(within) / len(within) * np.eye(len(within)), len(within) - 1
    between = np.atleast_2d(np.cov(means[places].T))
    directions = linalg.eigh(between, shrunk, subset_by_index=(last + 1 - size, last))[1]
    return directions / np.sqrt(np.diagonal(directions.T @ within @ directions))


def confusion(values: np.ndarray, labels: np.ndarray) -> float:
    """The cross-entropy of the environments by Bayes' rule, on Gaussians that share one covariance."""
    means, places, within = _scatter(values, labels)
    slopes = np.linalg.solve(within, means.T)
    logits = values @ slopes - (means.T * slopes).sum(0) / 2 + np.log(np.bincount(places))
    return float(-special.log_softmax(logits, axis=1)[np.arange(len(values)), places].mean())


def _scatter(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each environment's mean, each row's place among those, and the covariance about them."""
    places = np.unique(labels, return_inverse=True)[1]
    means = np.stack([values[places == place].mean(0, dtype=float) for place in range(places.max() + 1)])
    residuals = values - means[places]
    return means, places, residuals.T @ residuals / len(values) + 1e-8 * np.eye(values.shape[1])
