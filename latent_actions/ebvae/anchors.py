"""Step 1 of Algorithm 1: which environments are anchors, and where their priors lie."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.linalg import qr

from latent_actions.ebvae.gauge import natural_differences, spans, triangular_axes
from latent_actions.ebvae.settings import EncoderSettings
from latent_actions.errors import InputError

Label = int | str
SCALE = 3.0
RANK_TOLERANCE = 1e-6
OVERRIDE = "or allow_unidentified (--allow-unidentified) to train anyway"


@dataclass(frozen=True)
class Anchors:
    """How the anchor environments are chosen and embedded. Make one with a class method.

    The order of the anchors is part of what a code means: encoders agree only if they share it.
    """

    kind: Literal["estimated", "canonical", "given", "geometry"] = "estimated"
    environments: tuple[Label, ...] | None = None
    means: list[list[float]] | None = None
    variances: list[list[float]] | None = None
    gram: list[list[float]] | None = None
    scale: float = SCALE

    def __post_init__(self) -> None:
        if self.environments is not None:
            labels = tuple(as_labels(self.environments))
            if not labels or len(set(labels)) < len(labels):
                raise InputError(f"The anchors are {list(labels)}; name one or more environments, each once.")
            object.__setattr__(self, "environments", labels)
        if not 0 < self.scale < np.inf:
            raise InputError(f"The anchors' scale is {self.scale}; give a positive number.")

    @classmethod
    def estimated(cls, environments: Sequence[Label] | None = None) -> "Anchors":
        """Learn the priors, in a fixed gauge. By default the anchors are the first K + 1 labels in sorted order."""
        return cls("estimated", None if environments is None else tuple(environments))

    @classmethod
    def canonical(cls, environments: Sequence[Label] | None = None, *, scale: float = SCALE) -> "Anchors":
        """The first anchor at the origin, and each of K others `scale` along an axis of its own."""
        return cls("canonical", None if environments is None else tuple(environments), scale=scale)

    @classmethod
    def given(cls, means: Mapping[Label, Any] | None = None, variances: Mapping[Label, Any] | None = None) -> "Anchors":
        """Each anchor's prior. Means that are left out are 0, and variances 1."""
        labels = tuple(means or variances or ())
        if means and variances and set(means) != set(variances):
            raise InputError("The anchors' means and variances name different environments; give both for each.")
        centres, spreads = (_matrix([part[c] for c in labels]) if part else None for part in (means, variances))
        if spreads is not None and spreads.min() <= 0:
            raise InputError(f"An anchor has the variance {spreads.min()}; give positive ones.")
        rows = [None if part is None else part.tolist() for part in (centres, spreads)]
        return cls("given", labels, means=rows[0], variances=rows[1])

    @classmethod
    def from_metadata(cls, metadata: Mapping[Label, Any], *, scale: float = SCALE) -> "Anchors":
        """Priors laid out as the environments' vectors of metadata are, `scale` from the first on average."""
        vectors = _matrix(list(metadata.values()))
        return cls("geometry", tuple(metadata), gram=(vectors @ vectors.T).tolist(), scale=scale)

    @classmethod
    def from_similarities(cls, environments: Sequence[Label], similarities: Any, *, scale: float = SCALE) -> "Anchors":
        """Priors that are the nearer the more similar their environments, by classical scaling of a (C, C) matrix."""
        gram = _matrix(similarities)
        if gram.shape != (len(environments),) * 2 or not np.allclose(gram, gram.T):
            raise InputError(
                f"The similarities have shape {gram.shape}; give a symmetric matrix with one row for each of the "
                f"{len(environments)} environments."
            )
        return cls("geometry", tuple(environments), gram=gram.tolist(), scale=scale)

    def largest_size(self, present: Sequence[Label], settings: EncoderSettings) -> int:
        """The latent size that is used when none is asked for."""
        if rows := self.means or self.variances:
            return len(rows[0])
        return max(1, (len(self.environments or present) - 1) // settings.statistics)

    def embed(self, present: Sequence[Label], settings: EncoderSettings) -> "Embedding":
        """Choose among the environments of the data, and refuse a choice that cannot identify the codes."""
        wanted = settings.statistics * settings.size + 1
        labels = list(self.environments or present[:wanted])
        if missing := [label for label in labels if label not in present]:
            raise InputError(f"The anchor {missing[0]!r} is not among the data's environments {present}; name those.")
        if len(labels) < wanted and not settings.allow_unidentified:
            raise InputError(
                f"Identifying {settings.size} latent dimensions from {settings.family!r} takes {wanted} anchor "
                f"environments and there are {len(labels)}; record more, lower latent_dim, {OVERRIDE}."
            )
        if self.kind == "estimated":
            return Embedding(labels)
        if self.kind == "given":
            means, variances = self._given(settings)
        else:
            chosen, points = self._points(len(labels), wanted - 1)
            labels, (means, variances) = [labels[i] for i in chosen], _gaussians(points, settings)
        strengths = spans(natural_differences(means, variances, settings.family))
        rank = int((strengths > RANK_TOLERANCE * max(1.0, strengths[0])).sum())
        if rank < wanted - 1 and not settings.allow_unidentified:
            raise InputError(
                f"The anchors' differences span {rank} of the {wanted - 1} directions that identify the codes; "
                f"give anchors that differ in independent ways, lower latent_dim, {OVERRIDE}."
            )
        return Embedding(labels, means, variances)

    def _given(self, settings: EncoderSettings) -> tuple[np.ndarray, np.ndarray]:
        shape = (len(self.environments or ()), settings.size)
        means, variances = np.array(self.means or np.zeros(shape)), np.array(self.variances or np.ones(shape))
        if means.shape != shape or variances.shape != shape:
            raise InputError(f"The anchors' means or variances are not of length {shape[1]}; match latent_dim.")
        for name, values, family in (("means", means, "variances"), ("variances", variances, "means")):
            if settings.family == family and np.ptp(values, axis=0).any():
                raise InputError(f"The anchors differ in {name} and family is {family!r}; use {name!r} or 'both'.")
        return means, variances

    def _points(self, count: int, size: int) -> tuple[list[int], np.ndarray]:
        """Which environments to keep, and their coordinates in `size` dimensions with the first at the origin."""
        if self.gram is None:
            points = np.eye(size + 1)[:count, 1:]
            return list(range(len(points))), self.scale * points
        centring = np.eye(count) - 1 / count
        values, vectors = np.linalg.eigh(centring @ np.array(self.gram) @ centring)
        values = np.where(values > 1e-10 * np.abs(values).max(), values, 0)
        points = np.pad((vectors * np.sqrt(values))[:, ::-1], ((0, 0), (0, size)))[:, :size]
        points -= points[0].copy()
        # Pivoting takes, one at a time, the environment farthest from the span of those already taken.
        others = sorted(1 + qr(points[1:].T.round(9), pivoting=True)[2][:size]) if count > 1 else []
        points = points[[0, *others]] @ triangular_axes(points[others])
        distance = np.linalg.norm(points, axis=1).sum() / max(1, len(others))
        return [0, *others], points * self.scale / (distance or 1)


@dataclass(frozen=True)
class Embedding:
    """The anchors in order, with their (C, d) means and variances unless those are to be estimated."""

    environments: list[Label]
    means: np.ndarray | None = None
    variances: np.ndarray | None = None


def as_labels(values: Iterable[Any]) -> list[Label]:
    labels = [value.item() if hasattr(value, "item") and np.ndim(value) == 0 else value for value in values]
    for label in labels:
        if not isinstance(label, int | str):
            raise InputError(f"An environment is labelled {label!r}; label each with an integer or a string.")
    return labels


def in_order(labels: Iterable[Label]) -> list[Label]:
    """The distinct labels: integers by value, then strings alphabetically."""
    return sorted(set(labels), key=lambda label: (isinstance(label, str), label))


def _gaussians(points: np.ndarray, settings: EncoderSettings) -> tuple[np.ndarray, np.ndarray]:
    """A point's first d coordinates are means and its last d are twice the log-variances, as the family has them."""
    means, spreads = points[:, : settings.size], points[:, -settings.size :]
    return means * (settings.family != "variances"), np.exp(spreads * (settings.family != "means") / 2)


def _matrix(rows: Any) -> np.ndarray:
    try:
        matrix = np.array(rows, float).reshape(len(rows), -1)
    except (ValueError, TypeError):
        matrix = np.zeros((0, 0))
    if not matrix.size or not np.isfinite(matrix).all():
        raise InputError("The anchors' values are not rows of finite numbers; give each a row of the same length.")
    return matrix
