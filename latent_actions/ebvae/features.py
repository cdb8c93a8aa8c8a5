"""What the tilted family's encoder reads. It is fitted in closed form, so training computes it once."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Preprocessing
from latent_actions.nn.inputs import Standardise, cosine_basis, floored_whitening, relative_to
from latent_actions.training import doubles

FREQUENCIES, COMPONENTS = 8, 16
FLOOR = 1e-4
"""As a share of the largest variance. Fainter components are not raised to full strength, as they are mostly noise."""
LEAST_EXCESS = 0.02
"""As a share of chance. A component whose means do not differ may still matter, so none is dropped outright."""
TIE_BREAK = 0.1
"""Towards the principal components, which fill the places for which there are too few environments."""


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

    A frame's lowest spatial frequencies move smoothly with its objects, by however little of a pixel. The components
    are their linear discriminants, so a small object that the environments shift counts for as much as a large one.
    Each is scaled by how much more it tells them apart than chance would, which keeps a network from learning the
    others by heart.
    """

    rows: Tensor
    columns: Tensor
    centres: Tensor
    projections: Tensor

    def __init__(self, shape: tuple[int, ...], history: int) -> None:
        super().__init__()
        self.history, self.size, moments = history, history * COMPONENTS, shape[0] * FREQUENCIES**2
        self.register_buffer("rows", cosine_basis(shape[1], FREQUENCIES))
        self.register_buffer("columns", cosine_basis(shape[2], FREQUENCIES))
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
            whitening, variances = floored_whitening(values, FLOOR, 1e-20)
            white = values @ whitening
            means = members.T @ white / members.sum(0).clamp(min=1).sqrt()[:, None]
            # A resumed fit must find the same components, so neither ties nor signs are left to rounding.
            scatter = means.T @ means + TIE_BREAK * torch.diag(variances / (variances[-1] + 1e-20))
            between, directions = (part.flip(-1)[..., :COMPONENTS] for part in torch.linalg.eigh(scatter))
            projection = whitening @ directions
            signs = (torch.arange(len(projection)).to(projection).cos() @ projection).sign()
            chance = (len(means) ** 0.5 + white.square().mean(0).sum().sqrt()) ** 2  # Marchenko and Pastur's edge.
            excess = (between / chance - 1).clamp(min=LEAST_EXCESS)
            self.projections[index] = (projection * signs * (excess / excess[0]).sqrt()).float()

    def finish(self, raw: Tensor) -> Tensor:
        return torch.einsum("bhm,hmc->bhc", raw - self.centres, self.projections).flatten(1)

    def forward(self, scaled: Tensor) -> Tensor:
        return self.finish(self.raw(scaled))
