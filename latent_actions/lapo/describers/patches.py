"""What changed in an image: a bag of visual words, after Coates and Ng, and the movement of the whole view."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.fft import irfft2, rfft2
from torch.nn import functional as F

from latent_actions.data import Preprocessing
from latent_actions.lapo.describers.base import Describer
from latent_actions.nn.frames import Frames
from latent_actions.nn.inputs import Standardise
from latent_actions.training import doubles, in_batches
from latent_actions.training.transfers import on_host

SIDE, SAMPLES, WORDS, COMPONENTS = 9, 64, 384, 48
"""Of a patch in pixels; the patches taken from a transition; the dictionary; and what whitening keeps of a patch."""
FAINT, STRONG = 0.02, 0.25
"""A pixel that changes by less is not sampled, and one that changes by more is sampled no more often."""
SHARPNESS, PLACE = 15.0, 0.5
WORD_SIZE, MOTION_SIZE, QUARTER = 64, 16, 32
DICTIONARY_ROWS, PROJECTION_ROWS = 640, 3000
MOVING_VIEW = 0.1
"""The share of changed pixels from which the whole view's movement is measured too."""


class Projection(nn.Module):
    """On to the leading principal components, which `whitening` from 0 to ½ brings closer to one scale."""

    mean: Tensor
    axes: Tensor

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_in))
        self.register_buffer("axes", torch.zeros(n_in, n_out))

    def fit(self, values: Tensor, whitening: float = 0) -> None:
        self.mean.copy_(values.mean(0))
        centred, kept = values - self.mean, self.axes.shape[1]
        variances, axes = (part[..., -kept:] for part in torch.linalg.eigh(doubles(centred.T @ centred / len(values))))
        gains = (variances.clamp(min=0) + 0.1 * variances.mean() + 1e-12) ** -whitening
        self.axes.copy_((axes * gains / ((variances * gains**2).sum() + 1e-12).sqrt()).float())

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) @ self.axes


class PatchDescriber(Describer):
    """Counts the words among the patches that changed. A word is a look, a change and, faintly, a place."""

    inertial = True
    words: Tensor
    moving: Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        n_numbers = len(preprocessing.columns)
        super().__init__(WORD_SIZE, MOTION_SIZE, n_numbers)
        self.channels = preprocessing.picture_channels
        self.whiten = Projection(2 * self.channels * SIDE**2, COMPONENTS)
        self.counted, self.motion = Projection(WORDS, WORD_SIZE), Projection(8 * QUARTER, MOTION_SIZE)
        self.numbers = Standardise(n_numbers)
        self.register_buffer("words", torch.zeros(WORDS, COMPONENTS + 2))
        self.register_buffer("moving", torch.tensor(False))

    @torch.no_grad()
    def fit(self, frames: Frames, rng: np.random.Generator) -> None:
        def over(rows: np.ndarray, part: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
            return in_batches(
                lambda batch: part(*frames.around(batch, np.arange(2)).unbind(1)), rows, frames.batch_size
            )

        found = over(frames.sample(DICTIONARY_ROWS, rng), self._some_patches)
        self.whiten.fit(found[:, :-2], whitening=0.35)
        points = self._points(found[:, :-2], found[:, -2:])
        self.words.copy_(points[rng.choice(len(points), WORDS, replace=len(points) < WORDS)])
        for _ in range(8):
            nearest = (points @ self.words.T).argmax(1)
            self.words.copy_(F.normalize((1e-3 * self.words).index_add_(0, nearest, points)))
        rows = frames.sample(PROJECTION_ROWS, rng)
        share = over(rows[:: 1 + len(rows) // DICTIONARY_ROWS], self._changed_share).mean().item()
        self.moving.fill_(share > MOVING_VIEW)
        self.counted.fit(over(rows, self._counts))
        self.weights[:WORD_SIZE] = 1 - 0.7 * share
        if share > MOVING_VIEW:
            self.motion.fit(over(rows, self._shifts))
            self.weights[WORD_SIZE : WORD_SIZE + MOTION_SIZE] = min(1, 2 * share)
        if count := len(self.numbers.mean):
            self.numbers.fit(over(rows, self._numbers))
            self.weights[-count:] = count**-0.5

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        still = before.new_zeros(len(before), MOTION_SIZE)
        motion = self.motion(self._shifts(before, after)) if on_host(self.moving) else still
        numbers = self.numbers(self._numbers(before, after))
        return torch.cat([self.counted(self._counts(before, after)), motion, numbers], 1)

    def _numbers(self, before: Tensor, after: Tensor) -> Tensor:
        return after[:, self.channels :, 0, 0] - before[:, self.channels :, 0, 0]

    def _changed_share(self, before: Tensor, after: Tensor) -> Tensor:
        return ((after - before)[:, : self.channels].abs().amax(1) > FAINT).float().mean((1, 2))

    def _patches(self, before: Tensor, after: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """(B, count, ·) patches and their places, evenly spread over the change, and (B, 1) how much of it there is."""
        (height, width), look = before.shape[2:], before[:, : self.channels].permute(0, 2, 3, 1)
        change = after[:, : self.channels].permute(0, 2, 3, 1) - look
        amounts = F.threshold(change.abs().amax(3).flatten(1), FAINT, 0).clamp_(max=STRONG).cumsum(1)
        total, turns = amounts[:, -1:], (torch.arange(count, device=before.device) + 0.5) / count
        pixels = torch.searchsorted(amounts, total * turns).clamp(max=height * width - 1)
        rows, columns = pixels // width, pixels % width
        both = F.pad(torch.cat([look, change], 3), (0, 0, *[SIDE // 2] * 4))
        windows = both.unfold(1, SIDE, 1).unfold(2, SIDE, 1).permute(0, 1, 2, 4, 5, 3)
        patches = windows[torch.arange(len(both), device=both.device)[:, None], rows, columns]
        return patches.flatten(2), torch.stack([rows / height, columns / width], 2) - 0.5, total

    def _some_patches(self, before: Tensor, after: Tensor) -> Tensor:
        patches, places, _ = self._patches(before, after, 24)
        return torch.cat([patches, places], 2).flatten(0, 1)

    def _points(self, patches: Tensor, places: Tensor) -> Tensor:
        return F.normalize(torch.cat([F.normalize(self.whiten(patches), dim=-1), PLACE * places], -1), dim=-1)

    def _counts(self, before: Tensor, after: Tensor) -> Tensor:
        """Their square roots, so that a small thing is not drowned by a large one."""
        patches, places, total = self._patches(before, after, SAMPLES)
        return ((SHARPNESS * self._points(patches, places) @ self.words.T).softmax(2).mean(1) * total).sqrt()

    def _shifts(self, before: Tensor, after: Tensor) -> Tensor:
        """For each quarter of the view, how likely every shift down and across is, by cross-correlation."""
        grey = torch.stack([frame[:, : self.channels].mean(1) for frame in (before, after)], 1)
        grey = F.interpolate(grey, (2 * QUARTER + 1,) * 2, mode="bilinear")
        edges = torch.stack([grey.diff(dim=2)[..., 1:], grey.diff(dim=3)[:, :, 1:]], 2)
        quarters = edges.unfold(3, QUARTER, QUARTER).unfold(4, QUARTER, QUARTER).flatten(3, 4)
        old, new = rfft2(quarters).unbind(1)
        energy = quarters.square().sum((2, 4, 5)).prod(1).sqrt()[..., None, None]
        matches = irfft2((new * old.conj()).sum(1), (QUARTER, QUARTER)) / (energy + 1e-4)
        chances = (SHARPNESS * matches).flatten(2).softmax(2).view_as(matches)
        return torch.cat([chances.sum(2), chances.sum(3)], 2).flatten(1).sqrt()
