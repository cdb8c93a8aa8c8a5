"""A latent vector with no quantiser."""

import torch
from torch import Tensor

from latent_actions.data import Preprocessing
from latent_actions.lapo.dynamics.base import Inference
from latent_actions.lapo.dynamics.free_form.model import FreeFormModel
from latent_actions.lapo.settings import Settings
from latent_actions.nn.clustering import k_means
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer, in_batches

CLUSTERED_ROWS = 4000


class ContinuousModel(FreeFormModel):
    """No bottleneck but the latent's width. Its codes are clusters of the latents, for labelling and scoring."""

    categorical = False
    centres: Tensor

    def __init__(self, preprocessing: Preprocessing, settings: Settings) -> None:
        super().__init__(preprocessing, settings)
        self.register_buffer("centres", torch.zeros(settings.n_codes, self.latent_size))

    def finish(self, trainer: Trainer, name: str, frames: Frames) -> None:
        rows = trainer.rng(name).permutation(frames.training_rows)[:CLUSTERED_ROWS]
        vectors = in_batches(lambda batch: self.infer(frames[batch]).latent, rows, frames.batch_size)
        self.centres.copy_(k_means(vectors, len(self.centres)))

    def infer(self, window: Tensor) -> Inference:
        vector = self.head(self.trunk(window))
        return Inference(torch.cdist(vector.detach(), self.centres).argmin(1), vector, vector)
