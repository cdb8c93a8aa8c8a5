"""A sample of held-out transitions, and what a model of any kind makes of them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.windows import Windows
from latent_actions.ebvae.model import EBVAE
from latent_actions.identifiability.scores import IN_USE
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.model import LAPO, learned_by
from latent_actions.nn.frames import Frames

MOST_VECTORS, MOST_IMAGES = 2000, 384
MOST_CODES = 16


@dataclass(frozen=True)
class Transitions:
    """
    Attributes:
        data: The held-out recordings, as the model sees them.
        rows: (N,) into `frames`. Methods take indices in this array.
        recorded, source: The same rows before any encoder, and what those hold.
        codes: (N,).
        latents: (N, L).
        actions: (N, ...) the true ones, where they are `known`.
        shown: The codes that the page has room for, commonest first.
    """

    model: LatentActionModel
    data: Trajectories
    frames: Frames
    rows: np.ndarray
    recorded: Windows
    source: Preprocessing
    codes: np.ndarray
    latents: Tensor
    actions: np.ndarray
    known: np.ndarray
    shown: list[int]

    def of_code(self, code: int) -> np.ndarray:
        return np.flatnonzero(self.codes == code)

    def share(self, code: int) -> float:
        return float(np.mean(self.codes == code))

    def observed(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The current frames, and the last that the code explains."""
        window = self.frames[self.rows[indices]].numpy()
        return window[:, self.model.history - 1], window[:, -1]

    @torch.no_grad()
    def predicted(self, indices: np.ndarray) -> np.ndarray:
        """(B, shown, *frame_shape) the last frame under every code. A vector latent's code stands for its mean."""
        model = self.model
        past = self.frames[self.rows[indices]][:, : model.history]
        latents = (self.latents[self.of_code(code)].mean(0).expand(len(past), -1) for code in self.shown)
        return np.stack([model.imagine(past, one)[:, -1].numpy() for one in latents], 1)


def held_out_transitions(
    model: LAPO, data: Trajectories, encoder: EBVAE | None, rng: np.random.Generator
) -> Transitions:
    held_out = data.split(seed=model.seed)[1]
    count = MOST_VECTORS if data.preprocessing.image_size is None else MOST_IMAGES
    unencoded = None
    if encoder is not None:
        held_out = _some_episodes(held_out, 2 * count, rng)
        unencoded, held_out = Windows(held_out), encoder.encode_episodes(held_out)
    actions = learned_by(model).require_dynamics("report")
    frames = actions.windows(held_out)
    rows = rng.permutation(frames.sample(count, rng))
    found, latents = actions.codes_and_latents(frames, rows)
    codes = found.numpy()
    distinct, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MOST_CODES]
    # A quantised latent can spread over so many codes that none is in use.
    shown = distinct[order[counts[order] >= min(IN_USE * len(codes), counts.max())]]
    labels = held_out.actions[rows], held_out.labelled[rows]
    recorded = unencoded or frames.windows
    return Transitions(
        actions, held_out, frames, rows, recorded, data.preprocessing, codes, latents, *labels, shown.tolist()
    )


def _some_episodes(data: Trajectories, transitions: int, rng: np.random.Generator) -> Trajectories:
    episodes = []
    for index in rng.permutation(len(data.episodes)):
        episodes.append(data.episodes[index].cut(0, min(transitions, len(data.episodes[index]))))
        if (transitions := transitions - len(episodes[-1])) == 0:
            break
    return Trajectories(episodes)
