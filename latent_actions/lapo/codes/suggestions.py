"""Which transitions are most worth labelling: those that stand for the most others."""

import numpy as np
import torch
from torch import Tensor

from latent_actions.data import Trajectories
from latent_actions.data.sampling import sample_rows
from latent_actions.data.trajectories import with_actions
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.nn.inputs import Standardise, squashed
from latent_actions.training import in_batches

CANDIDATES, MOST_SUGGESTIONS = 3000, 2000
OTHER_CODE = 0.5
"""How well a transition stands for one with the same features and another code."""


def suggest(
    model: LatentActionModel, videos: Trajectories, count: int, rng: np.random.Generator, split_seed: int | None
) -> np.ndarray:
    """The work of `LAPO.suggest`. With a `split_seed`, the rows that such a split holds out are passed over."""
    require_at_least(1, count=count)
    frames = model.windows(videos)
    rows = frames.training_rows
    if split_seed is not None:
        numbered = with_actions(videos, np.arange(len(videos)))
        rows = np.intersect1d(rows, numbered.split(seed=split_seed)[0].actions)
    if count > (most := min(len(rows), MOST_SUGGESTIONS)):
        raise InputError(f"{count:,} transitions were asked for, and at most {most:,} can be suggested; ask for fewer.")
    rows, codes = sample_rows(rows, CANDIDATES, rng), []

    def features(batch: np.ndarray) -> Tensor:
        found = model.read(frames, batch)
        codes.append(found.codes)
        return found.features if model.categorical else found.latent

    points = in_batches(features, rows, frames.batch_size).cpu()
    return rows[facility_location(similarities(points, torch.cat(codes).cpu()), count)]


def similarities(features: Tensor, codes: Tensor) -> Tensor:
    """(N, N) how much the row's label would tell about the column's transition."""
    standardise = Standardise(features.shape[1])
    standardise.fit(features)
    points = squashed(standardise(features))
    distances = torch.cdist(points, points)
    nearness = (-distances / distances.mean().clamp(min=1e-6)).exp()
    return nearness * torch.where(codes[:, None] == codes, 1, OTHER_CODE)


def facility_location(similarity: Tensor, count: int) -> list[int]:
    """Greedily choose rows so that every column has a similar one. Any start of the result is itself such a choice."""
    covered, gains, chosen = torch.zeros(len(similarity)), similarity.sum(1), []
    for _ in range(count):
        chosen.append(best := int(gains.argmax()))
        improved = (similarity[best] > covered).nonzero()[:, 0]
        before, after = covered[improved], similarity[best, improved]
        gains -= (similarity[:, improved].clamp(before, after) - before).sum(1)
        covered[improved], gains[best] = after, -torch.inf
    return chosen
