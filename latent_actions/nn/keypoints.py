"""Points on the things that stand out from a still background, found without labels."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions.nn.frames import Frames
from latent_actions.nn.inputs import cosine_basis, floored_whitening
from latent_actions.nn.layers import mlp
from latent_actions.training import Schedule, Trainer, doubles, in_batches

COUNT, FREQUENCIES, WIDTH = 10, 12, 256
SCHEDULE, FRAMES = Schedule(1500, 64, 5e-3), 15_000
BLURS = {"coarse": 0.08, "fine": 0.0}
"""In sides of the image. A blob is drawn to a far object only while both are blurred."""
FLOOR = 1e-2
"""As a share of the largest variance. Fainter components of the input are not raised to full strength."""
STEADINESS = 10.0
"""The weight of the points' squared moves. Without it, two blobs of one colour may trade places between frames."""


class Keypoints(nn.Module):
    """(..., C, H, W) → (..., COUNT, 2) rows and columns from 0 to 1.

    It is trained so that a Gaussian blob at each point, with a colour and size of its own, adds up to the image. Both
    are compared in their lowest spatial frequencies, where a blob has a closed form and nothing need be drawn.
    """

    rows: Tensor
    columns: Tensor
    background: Tensor
    centre: Tensor
    whitening: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("rows", cosine_basis(shape[1], FREQUENCIES))
        self.register_buffer("columns", cosine_basis(shape[2], FREQUENCIES))
        size = shape[0] * FREQUENCIES**2
        self.register_buffer("background", torch.zeros(shape[0], FREQUENCIES, FREQUENCIES))
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("whitening", torch.eye(size))
        self.layers = mlp(size, WIDTH, 2 * COUNT)
        self.colours = nn.Parameter(torch.full((COUNT, shape[0]), 0.1))
        self.log_sizes = nn.Parameter(torch.full((COUNT, 1, 1), -3.5))

    def forward(self, images: Tensor) -> Tensor:
        return self._points(self._inputs(self._moments(images)))

    def fit(self, trainer: Trainer, name: str, frames: Frames, steps: int | None) -> None:
        rng, now = trainer.rng(name), frames.preprocessing.history - 1
        self.background.zero_().copy_(self._moments(frames.typical(rng)[:, now].median(0).values))
        pairs = in_batches(
            lambda rows: self._moments(frames.around(rows, np.arange(2))), frames.sample(FRAMES, rng), frames.batch_size
        )
        self.centre.copy_(pairs.mean((0, 1)).flatten())
        values = doubles(pairs[:, 0].flatten(1) - self.centre)
        self.whitening.copy_(floored_whitening(values, FLOOR, 1e-12)[0].float())
        inputs, targets = self._inputs(pairs), pairs / (pairs.square().mean().sqrt() + 1e-8)
        waves = torch.pi * torch.arange(FREQUENCIES, device=pairs.device)

        def loss(blur: float, batch: np.ndarray) -> dict[str, Tensor]:
            points, kept = self._points(inputs[batch]), (-(waves * blur).square() / 2).exp()
            blobs = (points[..., None] * waves).cos() * (-(waves * self.log_sizes.exp()).square() / 2).exp()
            drawn = torch.einsum("btki,btkj,kc->btcij", *blobs.unbind(3), self.colours)
            error = ((drawn - targets[batch]) * kept * kept[:, None]).square().mean()
            return {"loss": error + STEADINESS * points.diff(dim=1).square().mean(), "error": error}

        schedule = replace(SCHEDULE, steps=steps or SCHEDULE.steps)
        for phase, blur in BLURS.items():
            trainer.fit(f"{name}/{phase}", self, partial(loss, blur), np.arange(len(pairs)), schedule)

    def _moments(self, images: Tensor) -> Tensor:
        return self.rows.T @ (images @ self.columns) - self.background

    def _inputs(self, moments: Tensor) -> Tensor:
        return (moments.flatten(-3) - self.centre) @ self.whitening

    def _points(self, inputs: Tensor) -> Tensor:
        return 0.5 + 0.3 * self.layers(inputs).unflatten(-1, (COUNT, 2))
