"""The scores that a run stores where its recordings hold the truth. Nothing is ever chosen by them."""

import numpy as np

from latent_actions.data import Trajectories
from latent_actions.data.sampling import sample_rows
from latent_actions.data.trajectories import some_episodes
from latent_actions.ebvae.model import EBVAE
from latent_actions.identifiability.agreement import affine_r2, mcc
from latent_actions.identifiability.labelled import ENOUGH_HELD_OUT, MOST_ROWS, compare
from latent_actions.lapo.model import LAPO, learned_by
from latent_actions.training import threads_for


def action_scores(model: LAPO, data: Trajectories) -> dict[str, float | None]:
    """On the held-out tenth: the desiderata for Discrete actions, and otherwise how the latent vectors match them.

    Empty where too few of those actions are known, and for a model that has learned from labels.
    """
    learned, held_out = learned_by(model), data.split(seed=model.seed)[1]
    dynamics = learned.require_dynamics("Scoring")
    if dynamics.uses_labels or len(known := np.flatnonzero(held_out.labelled)) < ENOUGH_HELD_OUT:
        return {}
    with learned.trainer as trainer, threads_for(model.preprocessing):
        if not dynamics.settings.action_size:
            comparison = compare(dynamics, trainer, data) if data.actions.ndim == 1 else None
            return comparison.summary if comparison else {}
        rows = sample_rows(known, MOST_ROWS, trainer.rng("comparison"))
        latents = dynamics.inferred(held_out, lambda each: each.latent, rows).cpu().numpy()
    return {f"action_{name}": value for name, value in _matching(latents, held_out.actions[rows]).items()}


def state_scores(encoder: EBVAE, data: Trajectories) -> dict[str, float]:
    """How the latent states match the hidden ones. Empty if the recordings have none."""
    known = np.flatnonzero([episode.hidden_states is not None for episode in data.episodes])
    if not len(known):
        return {}
    count = 1 + MOST_ROWS * len(data.episodes) // len(data)
    sample = some_episodes(data, sample_rows(known, count, np.random.default_rng(0)).tolist())
    whole = slice(encoder.preprocessing.history - 1, None)  # Before that, a history is padded.
    latents = np.concatenate([episode.observations[whole] for episode in encoder.encode_episodes(sample).episodes])
    return _matching(latents, np.concatenate([np.asarray(episode.hidden_states)[whole] for episode in sample.episodes]))


def _matching(latents: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """A part of the truth that never changes has nothing to be found."""
    truth = truth.reshape(len(truth), -1) if len(truth) else np.zeros((1, 0))
    varying = truth[:, np.ptp(truth, axis=0) > 0]
    if not varying.size:
        return {}
    varying = varying / varying.std(0)  # Or a part in small units would count as collapsed.
    return {"affine_r2": affine_r2(latents, varying), "mcc": mcc(latents, varying)}
