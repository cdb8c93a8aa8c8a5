"""What true actions add to a diagnosis. They are only compared with, and nothing that is kept learns from them."""

from dataclasses import asdict, dataclass

import numpy as np
import torch

from latent_actions.data import Trajectories
from latent_actions.data.sampling import sample_rows
from latent_actions.identifiability.scores import Scores, accuracies, codes_in_use, score
from latent_actions.identifiability.state_only import state_only_outputs
from latent_actions.lapo.demonstrations import Demonstrations, one_of
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.nn.clustering import k_means
from latent_actions.nn.frames import Frames
from latent_actions.nn.inputs import Standardise
from latent_actions.runtime.portable import average_pool_to
from latent_actions.training import Trainer, doubles, in_batches

REGIONS = 6
MOST_ROWS, ENOUGH_HELD_OUT, FEWEST_ROWS = 10_000, 200, 4


@dataclass(frozen=True)
class Comparison:
    """The codes against the known actions.

    Attributes:
        labels: How many labelled transitions were scored: the held-out ones or, if those are few, all.
        state_only: The accuracy of guessing the action from the state alone; None with few labels.
        state_only_when_random: The same on the steps where the demonstrator acted at random, if those are known.
        codes: The codes in use, commonest first.
        table: (codes, actions) p(â, a).
        entanglement: (regions, actions, codes) v(â | x, a), averaged over each of a few clusters of states.
            NaN where an action never occurs. Disentangled codes give the same row in every region.
    """

    scores: Scores
    labels: int
    state_only: float | None
    state_only_when_random: float | None
    codes: np.ndarray
    table: np.ndarray
    entanglement: np.ndarray

    @property
    def summary(self) -> dict[str, float | None]:
        beside = {name: getattr(self, name) for name in ("state_only", "state_only_when_random", "labels")}
        return asdict(self.scores) | beside


def compare(model: LatentActionModel, trainer: Trainer, data: Trajectories) -> Comparison | None:
    """None where the data has next to no labels."""
    training, held_out = data.split(seed=trainer.seed)
    plenty = min((part.actions >= 0).sum() for part in (training, held_out)) >= ENOUGH_HELD_OUT
    scored = held_out if plenty else data
    rows = sample_rows(np.flatnonzero(scored.actions >= 0), MOST_ROWS, trainer.rng("comparison"))
    if len(rows) < FEWEST_ROWS:
        return None
    frames, actions = model.windows(scored), scored.actions[rows]
    codes, scores = scored_codes(model, scored, rows)
    explored = explored_in(scored, rows)
    state_only: tuple[float | None, float | None] = None, None
    if plenty:
        state_only = accuracies(_guess_from_state(trainer, training, frames, rows), actions, explored)

    used = codes_in_use(codes)
    counts = np.zeros((REGIONS, actions.max() + 1, len(used) + 1))
    columns = np.column_stack([codes[:, None] == used, np.ones(len(codes))]).argmax(1)
    np.add.at(counts, (_regions(frames, rows, trainer), actions, columns), 1)
    with np.errstate(invalid="ignore"):
        entanglement = counts[..., :-1] / counts.sum(2, keepdims=True)
    table = counts.sum(0).T[:-1] / len(rows)
    return Comparison(scores, len(rows), *state_only, used, table, entanglement)


def scored_codes(model: LatentActionModel, data: Trajectories, rows: np.ndarray) -> tuple[np.ndarray, Scores]:
    """The codes of `rows`, whose actions must be known, and their scores."""
    found = model.inferred(data, lambda each: torch.stack([doubles(each.codes), doubles(each.confidence)], 1), rows)
    codes, confidence = found[:, 0].long().numpy(), found[:, 1].numpy()
    return codes, score(codes, confidence, data.actions[rows], explored_in(data, rows))


def explored_in(data: Trajectories, rows: np.ndarray) -> np.ndarray | None:
    """On which of `rows` the demonstrator acted at random, if that is known."""
    if any(episode.explored is None for episode in data.episodes):
        return None
    return np.concatenate([np.asarray(episode.explored) for episode in data.episodes])[rows]


def _guess_from_state(trainer: Trainer, training: Trajectories, frames: Frames, rows: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(training.actions >= 0)
    targets = torch.as_tensor(training.actions[known], device=trainer.device)
    source = Frames(training, frames.preprocessing, trainer.device)
    shown = Demonstrations(source, known, targets, one_of(int(targets.max()) + 1))
    logits = state_only_outputs(trainer, "diagnosis/state only, true actions", shown, frames, rows)
    return logits.argmax(1).cpu().numpy()


def _regions(frames: Frames, rows: np.ndarray, trainer: Trainer) -> np.ndarray:
    def summary(batch: np.ndarray) -> torch.Tensor:
        current = frames.past(batch)[:, -1]
        return current if current.ndim == 2 else average_pool_to(current, (8, 8)).flatten(1)

    states = in_batches(summary, rows, frames.batch_size)
    standardise = Standardise(states.shape[1]).to(states.device)
    standardise.fit(states)
    states = standardise(states)
    centres = k_means(states[trainer.rng("regions").permutation(len(rows))], REGIONS)
    return torch.cdist(states, centres).argmin(1).cpu().numpy()
