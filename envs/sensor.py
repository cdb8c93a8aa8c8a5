"""A random smooth injective map from hidden states to observations."""

import numpy as np

LAYERS = 3
GAIN = 1.5
LEAK = 0.3


class Sensor:
    """Layers of `tanh(u) + LEAK · u` between matrices with orthonormal columns.

    Each matrix has full column rank and the activation is strictly increasing, so the whole is injective.
    """

    def __init__(self, n_hidden: int, n_observed: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        widths = [n_hidden] + [n_observed] * (LAYERS - 1)
        self._weights = [np.linalg.qr(rng.normal(size=(n_observed, width)))[0].T for width in widths]
        self._biases = 0.5 * rng.normal(size=(LAYERS - 1, n_observed))

    def __call__(self, hidden: np.ndarray) -> np.ndarray:
        """(N, n_hidden) → (N, n_observed)."""
        for weight, bias in zip(self._weights, self._biases, strict=False):
            mixed = GAIN * hidden @ weight + bias
            hidden = np.tanh(mixed) + LEAK * mixed
        return hidden @ self._weights[-1]
