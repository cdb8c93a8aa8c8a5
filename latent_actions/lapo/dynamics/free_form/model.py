"""Stage 1 with no structure assumed: plain networks on either side of a categorical, quantised or continuous latent."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data.preprocessing import Preprocessing
from latent_actions.lapo.dynamics.base import ActionModel, Inference
from latent_actions.lapo.dynamics.free_form.vq_vae import Quantiser
from latent_actions.lapo.settings import Settings
from latent_actions.nn.clustering import k_means
from latent_actions.nn.frames import Frames, VectorInputs
from latent_actions.nn.layers import Trunk, mlp, patches, trunk_for
from latent_actions.training import Schedule, Trainer
from latent_actions.training.trainer import in_batches

COMMITMENT = 0.05
CLUSTERED_ROWS = 4000


class VectorDynamics(nn.Module):
    def __init__(self, preprocessing: Preprocessing, latent_size: int, n_change: int) -> None:
        super().__init__()
        self.inputs = VectorInputs(preprocessing, preprocessing.history)
        self.layers = mlp(self.inputs.size + latent_size, 128, n_change)

    def forward(self, past: Tensor, latents: Tensor) -> Tensor:
        state = self.inputs(past)[:, None].expand(-1, latents.shape[1], -1)
        return self.layers(torch.cat([state, latents], 2))


class ImageDynamics(nn.Module):
    """The latent scales and shifts the frame's features, which are decoded to the change."""

    WIDTH = 48

    def __init__(self, preprocessing: Preprocessing, latent_size: int, future: int) -> None:
        super().__init__()
        channels = 16 * preprocessing.frame_shape[0]
        self.encoder = nn.Sequential(nn.Conv2d(channels * preprocessing.history, self.WIDTH, 3, padding=1), nn.SiLU())
        self.modulation = nn.Linear(latent_size, 2 * self.WIDTH)
        self.decoder = nn.Sequential(
            nn.Conv2d(self.WIDTH, self.WIDTH, 3, padding=1), nn.SiLU(), nn.Conv2d(self.WIDTH, channels * future, 1)
        )

    def forward(self, past: Tensor, latents: Tensor) -> Tensor:
        features = self.encoder(patches(2 * past.flatten(1, 2) - 1, 4))[:, None]
        scale, shift = self.modulation(latents)[..., None, None].chunk(2, 2)
        change = F.pixel_shuffle(self.decoder((features * (1 + scale) + shift).flatten(0, 1)), 4)
        return change.reshape(*latents.shape[:2], -1)


class FreeFormModel(ActionModel):
    """Problem (1) as printed, from a random start."""

    def __init__(self, preprocessing: Preprocessing, settings: Settings) -> None:
        super().__init__(preprocessing, settings)
        self.trunk, self.head, self.dynamics, self.schedule = self._networks()

    def _networks(self) -> tuple[Trunk, nn.Linear, nn.Module, Schedule]:
        preprocessing, steps, future = self.preprocessing, self.settings.action_steps, self.settings.future
        trunk = trunk_for(preprocessing, self.history + future)
        head = nn.Linear(trunk.size, self.latent_size)
        if preprocessing.image_size is None:
            dynamics = VectorDynamics(preprocessing, self.latent_size, self.units.size)
            return trunk, head, dynamics, Schedule(steps or 2400, 128, 3e-3)
        return trunk, head, ImageDynamics(preprocessing, self.latent_size, future), Schedule(steps or 1500, 16, 3e-3)

    def learn(self, trainer: Trainer, name: str, frames: Frames, restart: int) -> None:
        window = frames.typical(trainer.rng(name))
        self.units.fit(window)
        self.trunk.fit(window)
        if isinstance(self.dynamics, VectorDynamics):
            self.dynamics.inputs.fit(window[:, : self.history])
        self.minimise_objective(trainer, f"{name}/objective", frames, self.schedule)

    def infer(self, window: Tensor) -> Inference:
        features = self.trunk(window)
        return Inference.categorical(self.head(features), features)

    def predict(self, past: Tensor, latents: Tensor) -> Tensor:
        return self.dynamics(past, latents)


class QuantisedModel(FreeFormModel):
    """The original LAPO. Later stages see the vector before it is quantised."""

    def __init__(self, preprocessing: Preprocessing, settings: Settings) -> None:
        super().__init__(preprocessing, settings)
        self.quantiser = self._quantiser()

    def _quantiser(self) -> Quantiser:
        return Quantiser(self.latent_size, self.settings.codebooks, self.settings.n_codes)

    def infer(self, window: Tensor) -> Inference:
        vector = self.head(self.trunk(window))
        return Inference(self.quantiser(vector)[1], vector, vector)

    def predict(self, past: Tensor, latents: Tensor) -> Tensor:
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


class ContinuousModel(FreeFormModel):
    """No bottleneck but the latent's width. Its codes are clusters of the latents, for labelling and scoring."""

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

    def objective(self, window: Tensor) -> dict[str, Tensor]:
        return {"loss": self.error(window, self.infer(window).latent)}
