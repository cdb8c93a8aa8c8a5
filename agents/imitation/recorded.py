"""The recordings as vectors, on the scale that the agent's own states are compared in."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

from latent_actions.agents.imitation.relations import Relations
from latent_actions.agents.wrappers.extractor import FramesExtractor
from latent_actions.data import Episode, Trajectories
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor
from latent_actions.nn.frames import Frames
from latent_actions.nn.inputs import relative_to
from latent_actions.training import in_batches

MOST_VALUES, MOST_ROWS, MOST_IMAGES = 2**24, 100_000, 8000
LEAST_DEVIATION = 0.01
"""As a share of the median one. A number that hardly varies in the recordings would otherwise decide everything."""


class Recorded:
    """As many whole episodes as memory allows. A state is the observations themselves, or an image's features.

    Args:
        actor: The clone, which is copied. It says how many frames a state has, and gives the features of images.

    Attributes:
        data: The episodes that were kept.
        before, after: (N, D) the states on either side of each transition, standardised, with their `Relations`.
        ended: (N,) whether the transition terminated its episode.
        transitions: (N, 2 D) what `described` gives for them.
    """

    def __init__(self, recordings: Trajectories, actor: Actor | None = None) -> None:
        self.actor = copy.deepcopy(actor).requires_grad_(False) if actor else None
        self.preprocessing = actor.config.preprocessing if actor else recordings.preprocessing
        seen = actor.config.seen if actor else self.preprocessing
        self.images, self.device = seen.image_size is not None, actor.policy.head.weight.device if actor else "cpu"
        if self.images and not actor:
            raise InputError("Images are compared by a policy's features of them; give a decoded model as `model`.")
        most = MOST_IMAGES if self.images else min(MOST_ROWS, MOST_VALUES // (seen.history * seen.frame_shape[0]))
        episodes, endings = zip(*_some_episodes(recordings, most), strict=True)
        self.data = Trajectories(episodes, action_space=recordings.action_space, capture=recordings.capture)
        self.frames = Frames(self.data, self.preprocessing, torch.device(self.device))
        self.lengths, self.endings = np.array([len(episode) for episode in episodes]), np.array(endings)
        lasts, size = self.lengths.cumsum() - 1, self.frames.batch_size
        self.ended = torch.as_tensor(np.isin(self.frames.rows, lasts[self.endings]), device=self.device)

        before = in_batches(lambda rows: self._vectors(self.frames.past(rows)), self.frames.rows, size)
        after = before.roll(-1, 0)
        after[lasts] = in_batches(lambda rows: self._vectors(self.frames[rows][:, 1:]), lasts, size)
        self._mean, self._deviation = before.mean(0), _deviations(before, binary=not self.images)
        plain = not (self.images or seen.symbolic)
        self._relations = Relations((before - self._mean) / self._deviation) if plain else None
        self.before, self.after = self._standardised(before), self._standardised(after)
        self._change = _deviations(self.after - self.before, binary=False) if not seen.symbolic else 1.0
        self.transitions = self.described(self.before, self.after)

    def described(self, before: Tensor, after: Tensor) -> Tensor:
        """A transition as the state that it led to and the change, which would be lost beside the state."""
        return torch.cat([after, ((after - before) / self._change).asinh()], -1)

    def reader(self, space: spaces.Space) -> Callable[[Any], Tensor]:
        """From a batch of an environment's observations to their states."""
        extractor, device = FramesExtractor(space, self.preprocessing), torch.device(self.device)
        return lambda observations: self._standardised(
            self._vectors(extractor.read(obs_as_tensor(observations, device)))
        )

    @torch.no_grad()
    def _vectors(self, frames: Tensor) -> Tensor:
        frames = self.actor.encoded(frames) if self.actor else frames
        if self.actor and self.images:
            return self.actor.policy.trunk(frames)
        return relative_to(frames, frames.shape[1] - 1).flatten(1)

    def _standardised(self, vectors: Tensor) -> Tensor:
        """States far from the recordings are drawn in, so that they stay comparable."""
        states = 3 * ((vectors - self._mean) / (3 * self._deviation)).asinh()
        if self._relations is None:
            return states
        return torch.cat([states, self._relations((vectors - self._mean) / self._deviation)], 1)


def _deviations(values: Tensor, binary: bool) -> Tensor:
    """A constant, and a flag if they may be `binary`, keep their own units."""
    deviations = values.std(0, correction=0)
    varying = (deviations > 0) & ~(((values == 0) | (values.abs() == 1)).all(0) & binary)
    least = LEAST_DEVIATION * deviations[varying].median() if varying.any() else 0
    return torch.where(varying, deviations + least, 1)


def endings_of(recordings: Trajectories) -> list[bool]:
    """Whether each episode terminated.

    Where the file does not say, one that is shorter than the longest did, unless the recording may have stopped in it.
    """
    episodes, longest = recordings.episodes, max(map(len, recordings.episodes))
    early = [len(episode) < longest and episode is not episodes[-1] for episode in episodes]
    return [
        e.ending == "terminated" or (e.ending == "unknown" and short) for e, short in zip(episodes, early, strict=True)
    ]


def _some_episodes(recordings: Trajectories, most: int) -> Iterator[tuple[Episode, bool]]:
    """Up to `most` transitions, and whether each episode terminated."""
    episodes, endings = recordings.episodes, endings_of(recordings)
    for index in np.random.default_rng(0).permutation(len(episodes)):
        episode = episodes[index]
        yield (episode, endings[index]) if len(episode) <= most else (episode.cut(0, most), False)
        if (most := most - len(episode)) <= 0:
            return
