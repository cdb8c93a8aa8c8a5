"""The VQ-VAE of the original LAPO."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Preprocessing
from latent_actions.lapo.dynamics.base import Inference
from latent_actions.lapo.dynamics.free_form.model import FreeFormModel
from latent_actions.lapo.settings import Settings
from latent_actions.training import whole_batch

COMMITMENT, DECAY = 0.05, 0.99
DEAD = 0.01
"""A code is revived when it is used less than this share of an even use."""


class Quantiser(nn.Module):
    """Cuts a vector into `slots` parts for each codebook and snaps each part to its nearest entry.

    Entries are running means of the parts assigned to them, and a dead entry restarts from a part in the batch.
    """

    entries: Tensor
    usage: Tensor

    def __init__(self, size: int, codebooks: int, n_codes: int, slots: int = 1, decay: float = DECAY) -> None:
        super().__init__()
        self.slots, self.decay = slots, decay
        self.register_buffer("entries", torch.zeros(codebooks, n_codes, size // (codebooks * slots)))
        self.register_buffer("usage", torch.zeros(codebooks, n_codes))

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """(B, size) → the quantised (B, size) without gradient, and (B,) one integer for each combination."""
        codebooks, n_codes, _ = self.entries.shape
        indices = torch.cdist(self._parts(vectors.detach()), self.entries).argmin(2)
        quantised = self.entries.take_along_dim(indices[..., None], 1).transpose(0, 1).reshape(vectors.shape)
        digits = n_codes ** torch.arange(self.slots * codebooks, device=vectors.device)
        return quantised, (indices.T.reshape(len(vectors), -1) * digits).sum(1)

    @torch.no_grad()
    def update(self, vectors: Tensor) -> None:
        parts, n_codes = self._parts(whole_batch(vectors)), self.entries.shape[1]
        dead = self.usage < DEAD / n_codes
        fresh = parts[:, torch.randint(parts.shape[1], (n_codes,), device=vectors.device)]
        self.entries.copy_(torch.where(dead[..., None], fresh, self.entries))
        self.usage.masked_fill_(dead, 0.1 / n_codes)
        members = F.one_hot(torch.cdist(parts, self.entries).argmin(2), n_codes).transpose(1, 2) / parts.shape[1]
        totals = (self.entries * self.usage[..., None]).lerp(members @ parts, 1 - self.decay)
        self.usage.lerp_(members.sum(2), 1 - self.decay)
        self.entries.copy_(totals / self.usage[..., None])

    def _parts(self, vectors: Tensor) -> Tensor:
        """(codebooks, B · slots, the entries' size)."""
        return vectors.reshape(-1, len(self.entries), self.entries.shape[2]).transpose(0, 1)


class VQVAEModel(FreeFormModel):
    """The original LAPO. Later stages see the vector before it is quantised."""

    categorical = False

    def __init__(self, preprocessing: Preprocessing, settings: Settings) -> None:
        super().__init__(preprocessing, settings)
        self.quantiser = self._quantiser()

    def _quantiser(self) -> Quantiser:
        return Quantiser(self.latent_size, self.settings.codebooks, self.settings.n_codes)

    def infer(self, window: Tensor) -> Inference:
        vector = self.head(self.trunk(window))
        return Inference(self.quantiser(vector)[1], vector, vector)

    def step(self, past: Tensor, latents: Tensor) -> Tensor:
        quantised = self.quantiser(latents.flatten(0, 1))[0].view_as(latents)
        return self.dynamics(past, latents + (quantised - latents).detach())

    def objective(self, window: Tensor) -> dict[str, Tensor]:
        vector = self.infer(window).latent
        if self.training:
            self.quantiser.update(vector)
        error, commitment = self.error(window, vector), (vector - self.quantiser(vector)[0]).square().mean(1)
        perplexity = torch.special.entr(F.normalize(self.quantiser.usage, p=1)).sum(1).exp().mean()
        return {
            "loss": error + COMMITMENT * commitment,
            "error": error,
            "commitment": commitment,
            "perplexity": perplexity.expand_as(error),
        }
