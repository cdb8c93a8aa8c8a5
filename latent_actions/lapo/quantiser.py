"""The vector quantiser of the original LAPO."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

DECAY = 0.99
DEAD = 0.01
"""A code is revived when it is used less than this share of an even use."""


class Quantiser(nn.Module):
    """Cuts a vector into one part for each codebook and snaps each part to its nearest entry.

    Entries are running means of the parts assigned to them, and a dead entry restarts from a part in the batch.
    """

    entries: Tensor
    usage: Tensor

    def __init__(self, size: int, codebooks: int, n_codes: int) -> None:
        super().__init__()
        self.register_buffer("entries", torch.zeros(codebooks, n_codes, size // codebooks))
        self.register_buffer("usage", torch.zeros(codebooks, n_codes))

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """(B, size) → the quantised (B, size) without gradient, and (B,) one integer for each combination."""
        codebooks, n_codes, _ = self.entries.shape
        parts = vectors.detach().unflatten(1, (codebooks, -1)).transpose(0, 1)
        indices = torch.cdist(parts, self.entries).argmin(2)
        quantised = self.entries.take_along_dim(indices[..., None], 1).transpose(0, 1).flatten(1)
        places = n_codes ** torch.arange(codebooks, device=vectors.device)
        return quantised, (indices * places[:, None]).sum(0)

    @torch.no_grad()
    def update(self, vectors: Tensor) -> None:
        codebooks, n_codes, _ = self.entries.shape
        parts = vectors.unflatten(1, (codebooks, -1)).transpose(0, 1)
        dead = self.usage < DEAD / n_codes
        fresh = parts[:, torch.randint(len(vectors), (n_codes,), device=vectors.device)]
        self.entries.copy_(torch.where(dead[..., None], fresh, self.entries))
        self.usage.masked_fill_(dead, 0.1 / n_codes)
        members = F.one_hot(torch.cdist(parts, self.entries).argmin(2), n_codes).transpose(1, 2) / len(vectors)
        totals = (self.entries * self.usage[..., None]).lerp(members @ parts, 1 - DECAY)
        self.usage.lerp_(members.sum(2), 1 - DECAY)
        self.entries.copy_(totals / self.usage[..., None])
