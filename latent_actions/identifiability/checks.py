"""Measurements of a stage 1 model that need no labels."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from latent_actions.identifiability.scores import codes_in_use
from latent_actions.identifiability.state_only import state_only_outputs
from latent_actions.lapo.demonstrations import Demonstrations, one_of
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.objectives import overlap
from latent_actions.nn.frames import Frames
from latent_actions.nn.inputs import VectorInputs, without_flags
from latent_actions.training import Trainer, in_runs

MOST_CODES, RUN = 24, 4
TRIMMED = 0.02
"""The share of worst errors left out of means: resets and collisions would otherwise decide them."""
AMBIGUOUS = 0.25
"""How far towards another code's prediction a transition may end before it counts as unclear."""
PIECE_POINTS, PIECE_NEIGHBOURS, LEAST_PIECE = 2000, 25, 0.1


@dataclass(frozen=True)
class Measurements:
    """Shares run from 0 to 1. Those that compare codes are None when only one is in use.

    Attributes:
        codes_in_use: How many codes hold at least 0.5% of the transitions each.
        largest_share: Of the commonest code.
        determinism: The mean probability of the most likely code.
        improvement: The share of a code-free prediction's squared error that knowing the code removes.
        predictability: How often the state alone tells the code.
        read_back: How often a code that is applied in another state is recognised as itself.
        same_effect: For the worst pair of codes, how many of their transitions end well on the way to the other's.
        pieces: The most separate pieces that one code's states fall into; None for images.
        overlap: For the worst pair of codes, the probability mass that their states share.
        unclear: How many transitions end well on the way to some other code's prediction.
        unexplained: `1 - improvement` without dimensions that nothing predicts; None for images.
        residual: `1 - improvement` for a model that clusters described changes. Such a model gives one action several
            codes, which a table joins again, so this stands in for all that compares its codes.
    """

    codes_in_use: int
    largest_share: float
    determinism: float | None
    improvement: float
    predictability: float
    read_back: float | None
    same_effect: float | None
    pieces: int | None
    overlap: float | None
    unclear: float | None
    unexplained: float | None
    residual: float | None = None


def measure(model: LatentActionModel, trainer: Trainer, training: Frames, held_out: Frames) -> Measurements:
    """Fit what is needed on `training`, and measure on `held_out`."""
    vectors, rng = model.preprocessing.image_size is None, trainer.rng("diagnosis")
    rows = np.sort(in_runs(training.training_rows, 16_000 if vectors else 5_000, RUN, rng))
    codes, latents = model.codes_and_latents(training, rows)
    in_use = codes_in_use(codes.cpu().numpy())
    # A quantised latent can spread over so many codes that none is in use. Its commonest stand in for the rest.
    distinct, counts = codes.unique(return_counts=True)
    compared = distinct[counts.argsort(descending=True, stable=True)][: min(len(in_use) or MOST_CODES, MOST_CODES)]
    prototypes = torch.stack([latents[codes == code].mean(0) for code in compared])
    ranks = _ranks(codes, compared)
    shown = Demonstrations(training, rows, ranks, one_of(len(compared) + 1))

    test = held_out.sample(3000 if vectors else 256, rng)
    window, logits = held_out[test], state_only_outputs(trainer, "diagnosis/state only", shown, held_out, test)
    prior = logits[:, :-1].softmax(1)
    with torch.no_grad():
        inference = model.infer(window)
        tried = torch.cat([inference.latent[:, None], prototypes.expand(len(window), -1, -1)], 1)
        change, expected = model.outcomes(window, tried)
    own, effects = expected[:, 0], expected[:, 1:]
    test_ranks = _ranks(inference.codes, compared)
    with_code = _trimmed_squares(change - own)
    without_code = _trimmed_squares(change - (prior[:, None] @ effects)[:, 0]) + 1e-12
    several, left = len(compared) > 1 and not model.clusters, (with_code.sum() / without_code.sum()).item()
    ambiguous = _ambiguous(change, effects, test_ranks, with_code if vectors else None)
    predictable = with_code < 0.3 * change.var(0)
    return Measurements(
        codes_in_use=len(in_use),
        largest_share=counts.max().item() / len(codes),
        determinism=None if model.clusters else inference.confidence.mean().item(),
        improvement=1 - left,
        predictability=(prior.argmax(1) == test_ranks).float().mean().item(),
        read_back=_read_back(model, window[:, : model.history], prototypes, compared) if several else None,
        same_effect=_worst_pair(ambiguous, test_ranks) if several else None,
        pieces=_most_pieces(training, rows, ranks, len(compared), rng)
        if vectors and not model.preprocessing.symbolic
        else None,
        overlap=overlap(prior).min().item() if several else None,
        unclear=ambiguous.any(1).float().mean().item() if several else None,
        unexplained=_ratio(with_code, without_code, predictable) if vectors and not model.clusters else None,
        residual=left if model.clusters else None,
    )


def _ranks(codes: Tensor, compared: Tensor) -> Tensor:
    """Each code's index among those `compared`, or one past the last."""
    matches = codes[:, None] == compared
    return torch.where(matches.any(1), matches.float().argmax(1), len(compared))


def _trimmed_squares(errors: Tensor) -> Tensor:
    """(B, n) → (n,) the mean square over all but the worst transitions."""
    order = errors.square().sum(1).argsort(stable=True)
    return errors[order[: len(order) - int(TRIMMED * len(order))]].square().mean(0)


def _ratio(part: Tensor, whole: Tensor, dimensions: Tensor) -> float:
    return min(1.0, (part[dimensions].sum() / whole[dimensions].sum()).item()) if dimensions.any() else 1.0


def _ambiguous(change: Tensor, effects: Tensor, ranks: Tensor, noise: Tensor | None) -> Tensor:
    """(B, K) whether, along the line from its own code's prediction to code k's, a transition is far from its own."""
    scale = 1 if noise is None else (noise + 1e-4).sqrt()
    own = effects[torch.arange(len(ranks)), ranks.clamp(max=effects.shape[1] - 1)]
    gaps, residuals = (effects - own[:, None]) / scale, (change - own) / scale
    ambiguous = (gaps @ residuals[..., None])[..., 0].abs() >= AMBIGUOUS * gaps.square().sum(2)
    return ambiguous & (ranks[:, None] != torch.arange(effects.shape[1], device=ranks.device))


def _worst_pair(ambiguous: Tensor, ranks: Tensor) -> float:
    members = (ranks[:, None] == torch.arange(ambiguous.shape[1], device=ranks.device)).float()
    counts, sizes = members.T @ ambiguous.float(), members.sum(0)
    return ((counts + counts.T) / (sizes[:, None] + sizes + 1)).max().item()


@torch.no_grad()
def _read_back(model: LatentActionModel, past: Tensor, latents: Tensor, codes: Tensor) -> float:
    imagined = (torch.cat([past, model.imagine(past, latent.expand(len(past), -1))], 1) for latent in latents)
    recognised = [model.infer(window).codes == code for window, code in zip(imagined, codes, strict=True)]
    return torch.stack(recognised).float().mean().item()


def _most_pieces(frames: Frames, rows: np.ndarray, ranks: Tensor, n_codes: int, rng: np.random.Generator) -> int:
    inputs = VectorInputs(frames.preprocessing, frames.preprocessing.history).to(frames.device)
    inputs.fit(frames.past(rows))
    states, episodes = without_flags(inputs(frames.past(rows))).cpu(), (frames.windows.steps == 0).cumsum()[rows]
    chosen = (rng.permutation(np.flatnonzero(ranks.cpu() == rank))[:PIECE_POINTS] for rank in range(n_codes))
    return max(count_pieces(states[members], episodes[members]) for members in chosen)


def count_pieces(points: Tensor, episodes: np.ndarray) -> int:
    """The large connected components of the neighbour graph of `points`, without the sparsest few."""
    if len(points) < 8 * PIECE_NEIGHBOURS:
        return 1
    distances = torch.cdist(points, points)
    # Steps of one episode lie close together whatever the shape of the whole, so they do not count as neighbours.
    if len(np.unique(episodes)) > PIECE_NEIGHBOURS:
        distances[torch.as_tensor(episodes[:, None] == episodes)] = torch.inf
    radii = distances.kthvalue(PIECE_NEIGHBOURS, 1).values
    dense = radii <= radii.quantile(0.95)
    # Each point reaches as far as its neighbours are, so a thinly visited stretch still holds together.
    linked = distances <= torch.minimum(radii[:, None], radii)
    graph = sparse.csr_array(linked[dense][:, dense].numpy())
    sizes = np.bincount(sparse.csgraph.connected_components(graph, directed=False)[1])
    return max(1, int((sizes >= LEAST_PIECE * len(points)).sum()))
