"""How alike two sets of (N, d) codes of the same observations are."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from latent_actions.ebvae.verdict import r2_by_dimension
from latent_actions.errors import InputError


def agreement(first: Any, second: Any, *more: Any) -> float:
    """R² with no alignment of any kind: the mean over dimensions, in the worse direction, of the worst pair."""
    return min(min(unaligned_r2(a, b), unaligned_r2(b, a)) for a, b in combinations((first, second, *more), 2))


def unaligned_r2(codes: Any, truth: Any) -> float:
    """The mean over dimensions of R² with `codes` taken as they are for `truth`. A collapsed one counts as zero."""
    codes, truth = _pair(codes, truth)
    if codes.shape != truth.shape:
        raise InputError(f"The codes have {codes.shape[1]} and {truth.shape[1]} dimensions; compare equal sizes.")
    return float(r2_by_dimension(codes, truth).mean())


def affine_r2(codes: Any, truth: Any) -> float:
    """`unaligned_r2` after the best affine map from `codes` to `truth`."""
    codes, truth = _pair(codes, truth)
    inputs = np.column_stack([codes, np.ones(len(codes))])
    return unaligned_r2(inputs @ np.linalg.lstsq(inputs, truth, rcond=None)[0], truth)


def mcc(codes: Any, truth: Any) -> float:
    """The mean absolute Pearson correlation of the best one-to-one matching of dimensions."""
    left, right = ((part - part.mean(0)) / (part.std(0) + 1e-12) for part in _pair(codes, truth))
    correlations = np.abs(left.T @ right) / len(left)
    return float(correlations[linear_sum_assignment(correlations, maximize=True)].mean())


def _pair(first: Any, second: Any) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.asarray(first, float), np.asarray(second, float)
    if first.ndim != 2 or second.ndim != 2 or len(first) != len(second) or len(first) < 2:
        raise InputError(
            f"The codes have shapes {first.shape} and {second.shape}; give two (N, d) arrays for the same observations."
        )
    return first, second
