"""Resets that no flag marks."""

import math
from collections import defaultdict

import numpy as np

from latent_actions.data import cuts
from latent_actions.data.capture import Capture
from latent_actions.data.checks.sample import MOST_FEATURES, features, thumbnails
from latent_actions.data.episode import Episode, is_image

FEWEST_STEPS, MOST_VALUES, MOST_FRAMES = 50, 1_000_000, 2000
JUMP, CUT, SELDOM, MOST_EXAMPLES = 3.5, 3.0, 0.2, 5
UNMARKED = (
    "At least {count:,} of the first {steps:,} transitions jump as a reset does ({places}), and are kept; if they "
    "are resets, mark where episodes end, with `timeouts` or an `episode` column."
)


class Jumps:
    """Looks for single steps that are far larger than those on either side. Videos are cut at them already."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._runs: list[np.ndarray] = []
        self._cuts: list[np.ndarray] = []
        self._origins: list[tuple[str | None, int | None]] = []
        self._steps = 0

    def add(self, episode: Episode) -> None:
        shape = episode.observations.shape[1:]
        most = MOST_FRAMES if is_image(shape) else MOST_VALUES // min(math.prod(shape), MOST_FEATURES)
        if (steps := min(len(episode), most - self._steps)) < 1 or self._capture.source == "frames":
            return
        if is_image(shape):
            frames = thumbnails(episode.observations[: steps + 1])
            self._cuts.append(np.isin(np.arange(1, steps + 1), cuts.find_cuts(frames, cuts.changes(frames), CUT)))
        else:
            self._runs.append(features(episode.observations, np.arange(steps + 1)))
        self._origins.append((episode.source, episode.first_frame))
        self._steps += steps

    def _found(self) -> np.ndarray:
        """(N, 2) the episode and the step of each jump."""
        if self._steps < FEWEST_STEPS:
            return np.empty((0, 2), np.int64)
        starts = np.cumsum([0, *map(len, self._cuts), *(len(run) - 1 for run in self._runs)])
        rows = np.flatnonzero(np.concatenate(self._cuts) if self._cuts else _sizes(self._runs) > JUMP)
        episodes = starts.searchsorted(rows, "right") - 1
        return np.column_stack([episodes, rows - starts[episodes]])

    def finding(self) -> str | None:
        found = self._found()
        # In a short episode that mostly stands still, an ordinary move can pass for a cut.
        if len(found) < max(2, len(self._origins) / (4 if self._cuts else 20)):
            return None
        rows = defaultdict(list)
        for episode, step in found[:MOST_EXAMPLES].tolist():
            source, first = self._origins[episode]
            name = f"episode {episode}" if first is None else source
            rows[name].append(str((first or 0) + (step + 1) * self._capture.frame_skip))
        places = "; ".join(f"{name} at row {', '.join(own)}" for name, own in rows.items())
        return UNMARKED.format(
            count=len(found), steps=self._steps, places=places + ", …" * (len(found) > MOST_EXAMPLES)
        )


def _sizes(runs: list[np.ndarray]) -> np.ndarray:
    """Each step over its larger neighbour and an ordinary one, as far as most of the smoothest entries agree.

    An impact changes velocities at once, but only a reset does that to positions.
    """
    moves = [np.diff(run, axis=0) for run in runs]
    before, own, after = (
        np.concatenate([move.take(np.arange(len(move)) + by, 0, mode="clip") for move in moves]) for by in (-1, 0, 1)
    )
    moving = np.flatnonzero((own != 0).mean(0) > SELDOM)
    if len(moving) < 2:
        return np.zeros(len(own))
    roughness = np.quantile(np.abs(own - before)[:, moving], 0.8, axis=0) / np.concatenate(runs)[:, moving].std(0)
    smooth = moving[roughness.argsort()[: max(2, (len(moving) + 1) // 2)]]
    before, own, after = (np.abs(move[:, smooth]) for move in (before, own, after))
    sizes = own / (np.maximum(before, after) + own.sum(0) / (own != 0).sum(0))
    return np.sort(sizes, 1)[:, (len(smooth) - 1) // 2]
