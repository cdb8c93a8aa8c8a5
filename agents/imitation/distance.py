"""How far an agent's states are from the recorded ones. It needs no reward."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from latent_actions.agents.imitation.recorded import Recorded

MOST_EPISODES, MOST_STATES, LARGEST_GROUP, DRAWS = 32, 6000, 8, 32
STRETCH = 50
"""A single episode is dealt into two, in stretches of up to so many steps."""


@dataclass(frozen=True)
class Visits:
    """The (T, D) states that the steps of one episode led to, and whether it terminated in the last."""

    states: Tensor
    ended: bool


class Distance:
    """The mean distance from a state of the agent to the nearest recorded one, and back, averaged: Chamfer's.

    One direction alone would mislead, since an agent that stands still is near the recordings' first states. The unit
    is the mean distance between two recorded states, and nothing counts as further. An episode that terminates rests
    in its last state for as long as a recorded one would have gone on, where only another ending is near it.

    More episodes always lie nearer to each other. So it is a mean over draws in which a few of the agent's episodes
    take the place of as many recorded ones.

    Attributes:
        between_recordings: That of the recorded episodes whose place they take.
    """

    def __init__(self, recorded: Recorded) -> None:
        parts = zip(recorded.after.split(recorded.lengths.tolist()), recorded.endings.tolist(), strict=True)
        episodes = [Visits(*part) for part in parts][:MOST_EPISODES]
        lengths = recorded.lengths[:MOST_EPISODES]
        self._horizon = max(lengths.max(), 2 * lengths.mean() * recorded.endings.any())
        self._stride = -(-int(lengths.sum()) // MOST_STATES)
        some = recorded.after[:: -(-len(recorded.after) // 512)]
        self._unit = max(torch.cdist(some, some).mean().item(), 1e-6)
        self._episodes = [self._thinned(one) for one in episodes] if len(episodes) > 1 else self._dealt(episodes[0])
        rng, count = np.random.default_rng(0), len(self._episodes)
        self._group = max(1, min(count // 2, LARGEST_GROUP))
        self._orders = [rng.permutation(count) for _ in range(DRAWS)]
        self.between_recordings = float(self._of(self._episodes, [o[: self._group] for o in self._orders]).mean())

    def __call__(self, episodes: Sequence[Visits]) -> np.ndarray:
        """For each episode. Its mean is the agent's distance."""
        rng, count = np.random.default_rng(1), len(episodes)
        draws = max(DRAWS, count)
        groups = [np.roll(rng.permutation(count), -draw)[: self._group] for draw in range(draws)]
        for draw, group in enumerate(groups):  # So that every episode is drawn.
            group[0] = draw % count if draw % count not in group else group[0]
        return self._of([self._thinned(episode) for episode in episodes], groups)

    def _of(self, episodes: Sequence["_Points"], groups: Sequence[np.ndarray]) -> np.ndarray:
        there = [torch.stack([self._gaps(one, other) for other in self._episodes], 1) for one in episodes]
        back = [torch.stack([self._gaps(other, one) for one in episodes], 1) for other in self._episodes]
        found: dict[int, list[float]] = {}
        for draw, group in enumerate(groups):
            rest = self._orders[draw % DRAWS][self._group :]
            covered = np.mean([self._episodes[other].mean(back[other][:, group].amin(1)) for other in rest])
            for one in group:
                found.setdefault(one, []).append((episodes[one].mean(there[one][:, rest].amin(1)) + covered) / 2)
        return np.array([np.mean(found[one]) for one in sorted(found)])

    def _gaps(self, one: "_Points", other: "_Points") -> Tensor:
        """From each state of `one`, and lastly from its ending, to the nearest of the `other`."""
        gaps = torch.cdist(one.states, other.states) / self._unit
        ending = gaps[-1, -1:] if other.rests else torch.ones_like(gaps[-1, -1:])
        return torch.cat([gaps.amin(1), ending]).clamp(max=1)

    def _thinned(self, episode: Visits) -> "_Points":
        length = len(episode.states)
        stride = max(self._stride, length // MOST_STATES)
        rest = max(self._horizon - length, 1) * episode.ended
        return _Points(episode.states[(length - 1) % stride :: stride], rest / (rest + length))

    def _dealt(self, episode: Visits) -> list["_Points"]:
        whole = self._thinned(episode)
        length = len(whole.states)
        odd = torch.arange(length) // max(1, min(STRETCH // self._stride, length // 8)) % 2 == 1
        return [_Points(torch.cat([whole.states[half], whole.states[-1:]]), whole.rests) for half in (odd, ~odd)]


@dataclass(frozen=True)
class _Points:
    """An episode's states, and the share of its time for which it `rests` in the last."""

    states: Tensor
    rests: float

    def mean(self, gaps: Tensor) -> float:
        return (1 - self.rests) * gaps[:-1].mean().item() + self.rests * gaps[-1].item()


def likeness(distance: float, random: float, recordings: float) -> float | None:
    """0 at the distance of random play, and 1 at that of other recordings. None if those are no nearer."""
    return (random - distance) / (random - recordings) if random > 1.1 * recordings else None
