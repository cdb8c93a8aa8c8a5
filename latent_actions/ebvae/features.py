"""What the tilted family's encoder reads. It is fitted in closed form, so training computes it once."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Preprocessing
from latent_actions.nn.inputs import Standardise, relative_to
from latent_actions.training import doubles

FREQUENCIES, COMPONENTS = 8, 16
FLOOR = 1e-4
"""As a share of the largest variance. Fainter components are not raised to full strength, as they are mostly noise."""


class Changes(nn.Module):
    """(B, history · D) → the same shape: the latest observation and the others' differences from it, standardised."""

    def __init__(self, preprocessing: Preprocessing, history: int) -> None:
        super().__init__()
        self.history, self.size = history, history * preprocessing.frame_shape[0]
        self.standardise = Standardise(self.size, preprocessing.columns.binary)

    def raw(self, scaled: Tensor) -> Tensor:
        return relative_to(scaled.unflatten(1, (self.history, -1)), self.history - 1).flatten(1)

    def fit(self, raw: Tensor, environments: Tensor) -> None:
        self.standardise.fit(raw)

    def finish(self, raw: Tensor) -> Tensor:
        return self.standardise(raw)

    def forward(self, scaled: Tensor) -> Tensor:
        return self.finish(self.raw(scaled))


class CosineMoments(nn.Module):
    """(B, history · C, H, W) → (B, history · 16): components of the latest frame, and of the others' differences.

    A frame's lowest spatial frequencies move smoothly with its objects, by however little of a pixel. Their principal
    components are whitened, and those that best tell the environments apart are kept, so a small object that the
    environments shift counts for as much as a large one.
    """

    rows: Tensor
    columns: Tensor
    centres: Tensor
    projections: Tensor

    def __init__(self, shape: tuple[int, ...], history: int) -> None:
        super().__init__()
        self.history, self.size, moments = history, history * COMPONENTS, shape[0] * FREQUENCIES**2
        for name, side in (("rows", shape[1]), ("columns", shape[2])):
            angles = torch.pi * (torch.arange(side)[:, None] + 0.5) * torch.arange(FREQUENCIES) / side
            self.register_buffer(name, angles.cos() / side)
        self.register_buffer("centres", torch.zeros(history, moments))
        self.register_buffer("projections", torch.zeros(history, moments, COMPONENTS))

    def raw(self, scaled: Tensor) -> Tensor:
        """(B, history, moments)."""
        moments = (self.rows.T @ (scaled @ self.columns)).reshape(len(scaled), self.history, -1)
        return relative_to(moments, self.history - 1)

    def fit(self, raw: Tensor, environments: Tensor) -> None:
        self.centres.copy_(raw.mean(0))
        members = doubles(F.one_hot(environments).float())
        for index, values in enumerate(doubles(raw - self.centres).unbind(1)):
            variances, vectors = torch.linalg.eigh(values.T @ values / len(values))
            whitening = vectors / (variances.clamp(min=0) + FLOOR * variances[-1] + 1e-20).sqrt()
            between = ((members.T @ values @ whitening).square() / members.sum(0).clamp(min=1)[:, None]).sum(0)
            self.projections[index] = whitening[:, between.topk(COMPONENTS).indices].float()

    def finish(self, raw: Tensor) -> Tensor:
        return torch.einsum("bhm,hmc->bhc", raw - self.centres, self.projections).flatten(1)

    def forward(self, scaled: Tensor) -> Tensor:
        return self.finish(self.raw(scaled))
