"""What an action adds to the player's movement: push = displacement - momentum · the displacement before."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.nn.clustering import k_means

CENTRES, MOMENTA = 16, 21
LEAST_NOISE = 0.05
RARE = 0.015
STRAY = 1.0
"""A lone push, as when the track is lost, is not a value."""


class Pushes(nn.Module):
    """Pushes as a mixture of Student's t distributions with one scale.

    Its likelihood sharpens the locator, since only the true positions make pushes take a few exact values. The
    weights are equal: with learned ones, a sprite that turns to face its way is placed so as to hide the push.
    """

    def __init__(self) -> None:
        super().__init__()
        self.momentum = nn.Parameter(torch.zeros(2))
        self.centres = nn.Parameter(torch.zeros(CENTRES, 2))
        self.half_log_noise = nn.Parameter(torch.full((2,), -0.6))

    @property
    def noise(self) -> Tensor:
        return (2 * self.half_log_noise).exp() + LEAST_NOISE

    def forward(self, displacements: Tensor) -> Tensor:
        """(B, 2 steps, 2) → (B, 2)."""
        return displacements[:, 1] - self.momentum * displacements[:, 0]

    @torch.no_grad()
    def start(self, displacements: Tensor) -> None:
        self.momentum.copy_(spreads(displacements).argmin(1) / (MOMENTA - 1))
        self.centres.copy_(k_means(8 * self(displacements), CENTRES) / 8)

    def loss(self, displacements: Tensor) -> Tensor:
        distances = ((self(displacements)[:, None] - self.centres) / self.noise).square().sum(2)
        return self.noise.log().sum() - (-2.5 * torch.log1p(distances / 3)).logsumexp(1)


def spreads(displacements: Tensor) -> Tensor:
    """(2 axes, MOMENTA) how many values the pushes take, under momenta from 0 to 1.

    Regression would take a demonstrator's habit of repeating itself for momentum. So would Shannon's entropy;
    Rényi's of a lower order counts the values more than it weighs them.
    """
    trials = torch.linspace(0, 1, MOMENTA, device=displacements.device)
    pushes = displacements[:, 1].T[:, None] - trials[:, None] * displacements[:, 0].T[:, None]
    bins = (40 * pushes + 400).round().long().clamp(0, 800)
    counts = pushes.new_zeros(2, len(trials), 801).scatter_add(2, bins, torch.ones_like(pushes))
    kernel = (-0.5 * (torch.arange(-20, 21, device=trials.device) / 5).square()).exp()
    density = F.conv1d(counts.flatten(0, 1)[:, None], kernel[None, None], padding=20).view_as(counts)
    return (density - STRAY).relu().sqrt().sum(2)


def resolution(pushes: Tensor, noise: Tensor) -> Tensor:
    """(2,) how far apart two pushes may lie and still be one: the noise, or a small part of a usual push."""
    usual = (pushes - pushes.median(0).values).abs().quantile(0.9, 0)
    return torch.maximum(1.3 * noise, 0.15 * usual.max().minimum(2 * usual))


def modes(points: Tensor, most: int) -> Tensor:
    """The peaks of the density at bandwidth 1 that are not rare, commonest first, by mean shift."""
    peaks = points[:512]
    for _ in range(20):
        peaks = (-0.5 * torch.cdist(peaks, points).square()).softmax(1) @ points
    together = torch.cdist(peaks, peaks) < 2
    found: list[Tensor] = []
    while len(found) < most:
        sizes = together.sum(1)
        if found and sizes.max() < RARE * len(peaks):
            break
        members = together[sizes.argmax()].clone()
        found.append(peaks[members].median(0).values)
        together[:, members] = together[members] = False
    return torch.stack(found)
