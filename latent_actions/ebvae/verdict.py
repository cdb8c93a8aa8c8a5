"""How well an encoder's codes are pinned down, judged without the true states."""

from dataclasses import dataclass

import numpy as np

from latent_actions.ebvae.settings import Family

COLLAPSED = 1e-4
"""A dimension has collapsed if its variance is below this share of the largest one's."""
PINNED = 0.85
"""A dimension on which two fits agree less than this is weak."""
WEAK = 0.5
"""In standard deviations. Environments that differ by less along some direction do not pin it down."""
MOST = 0.5
"""Codes that explain less of a vector than this rest on faint shifts, and their number changes with the seed."""


def r2_by_dimension(codes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(d,) R² with (N, d) `codes` taken as they are for `truth`. A collapsed dimension scores zero."""
    alive = _alive(codes) & _alive(truth)
    return np.where(alive, 1 - ((codes - truth) ** 2).mean(0) / np.where(alive, truth.var(0), 1), 0)


def agreement_by_dimension(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`r2_by_dimension` in the direction whose mean is worse."""
    return min(r2_by_dimension(first, second), r2_by_dimension(second, first), key=np.sum)


@dataclass(frozen=True)
class Verdict:
    """What was measured on held-out observations. `str` puts it in words, with what would pin weak dimensions down.

    Attributes:
        agreement: For each dimension, the unaligned R² between the two best restarts. None after a single one.
        shifts: For each dimension, the spread of the environments' means, in deviations within an environment.
        explained: The share of the observations' variance that the decoder gets back from the codes.
        family: The one that was fitted.
        partial: Whether the codes leave out most of a vector observation. An image's decoder is too rough to tell.
    """

    agreement: list[float] | None
    shifts: list[float]
    explained: float
    family: Family
    partial: bool = False

    @property
    def weak(self) -> list[int]:
        """The dimensions that another seed would change."""
        return [index for index, value in enumerate(self.agreement or []) if not value >= PINNED]

    def __str__(self) -> str:
        explained = f"The codes explain {max(0, self.explained):.0%} of the observations' variance."
        if self.agreement is None:
            return " ".join(filter(None, ["A single fit has no other to be compared with.", self.warning, explained]))
        figures = ", ".join(f"{value:.2f}" for value in self.agreement)
        return (
            f"Two independent fits agree at {figures}. {self.warning or 'Every dimension is pinned down.'} {explained}"
        )

    @property
    def warning(self) -> str | None:
        if self.weak:
            return f"The codes change with the seed in {_named(self.weak)}: {self._cure()}."
        if self.partial:
            return (
                "The codes leave out most of the observation, and another seed may keep other parts: unless the rest "
                "is noise, record environments that differ in it too, as shifted start states do."
            )
        return None

    def _cure(self) -> str:
        if self.family == "variances":
            return "variances alone leave signs free, so add environments that differ in means, and use family 'both'"
        if self.family != "both" and (alike := [index for index in self.weak if self.shifts[index] < WEAK]):
            fewer = len(self.shifts) - len(alike)
            lower = f", or lower latent_dim to {fewer}" if fewer else ""
            return f"the environments hardly differ in {_named(alike)}, so add some that do{lower}"
        if self.family == "tilted":
            return "the environments do differ there, so record more of each, or train for more steps"
        return (
            "the environments do differ there, so train for more steps or, if their states are far from Gaussian, "
            "record many environments for the family 'tilted', as `train-encoder --env` does"
        )


def _named(dimensions: list[int]) -> str:
    return f"dimension{'s' * (len(dimensions) > 1)} {', '.join(map(str, dimensions))}"


def _alive(codes: np.ndarray) -> np.ndarray:
    variances = codes.var(0)
    return variances > max(COLLAPSED * variances.max(), 1e-12)
