"""Stage 1 for images: the next frame is this one with learned layers displaced, and a code displaces one of them."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.fft import irfft2, rfft2
from torch.nn import functional as F

from latent_actions.data import Preprocessing
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.dynamics.base import RARE, UNUSED, Inference, LatentActionModel, padded
from latent_actions.lapo.objectives import squared_error
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.nn.layers import patches
from latent_actions.training import Schedule, Trainer, in_batches
from latent_actions.training.transfers import on_host

LAYERS, WIDTH = 4, 24
BATCH = 16
SURVEY_ROWS = 1500
SOFTNESS = 0.1


class LayersModel(LatentActionModel):
    """g(x, â) = x + (the action's layer moved by â's displacement) - (that layer where it is).

    The warm start lets every layer move freely, so that other moving things get layers of their own. The action's
    layer is then the one whose movement most often could not have been foreseen from the step before, and its
    common displacements become the codes. Displacements wrap around the frame.
    """

    needs, searches = "images and one future frame", True
    image_schedule = Schedule(300, BATCH, 8e-3)
    shifts: Tensor
    layer: Tensor
    count: Tensor
    displacements: Tensor

    def __init__(self, preprocessing: Preprocessing, settings: Settings) -> None:
        super().__init__(preprocessing, settings)
        assert preprocessing.image_size is not None
        self.size, self.channels = preprocessing.image_size, preprocessing.frame_shape[0]
        self.stem = nn.Conv2d(4 * self.channels, WIDTH, 3, padding=1)
        self.block = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        # For each layer: paint and a mask, for the four pixels of a cell.
        self.heads = nn.Parameter(0.025 * torch.randn(LAYERS, 4 * (self.channels + 1), WIDTH))
        self.head_biases = nn.Parameter(torch.zeros(self.heads.shape[:2]))
        self.log_sharpness = nn.Parameter(torch.tensor(3.0))
        self.code_biases = nn.Parameter(torch.zeros(settings.n_codes))
        reach = torch.arange(-(min(self.size) // 8), min(self.size) // 8 + 1)
        rows, columns = torch.meshgrid(reach % self.size[0], reach % self.size[1], indexing="ij")
        self.register_buffer("shifts", (rows * self.size[1] + columns).flatten(), persistent=False)
        self.register_buffer("layer", torch.tensor(0))
        self.register_buffer("count", torch.tensor(1))
        self.register_buffer("displacements", torch.zeros(settings.n_codes, dtype=torch.long))

    @classmethod
    def suits(cls, preprocessing: Preprocessing, settings: Settings) -> bool:
        return preprocessing.image_size is not None and settings.future == 1

    def fit(self, trainer: Trainer, name: str, frames: Frames, restart: int, labels: Labels | None = None) -> None:
        rng = trainer.rng(name)
        self.units.fit(frames.typical(rng))

        def loss(rows: np.ndarray) -> dict[str, Tensor]:
            return {"loss": self._free_movement_error(frames[rows]).mean()}

        trainer.fit(f"{name}/layers", self, loss, frames.training_rows, self.schedule)
        unpredictability, moves = self._survey(frames, frames.sample(SURVEY_ROWS, rng))
        self.layer.copy_(unpredictability.argmax())
        shares = F.one_hot(moves[:, self.layer], len(self.shifts)).float().mean(0)
        common = shares.argsort(descending=True, stable=True)[: self.latent_size]
        self.displacements[: len(common)] = common
        self.count.copy_((shares[common] >= RARE).sum().clamp(min=1))
        trainer.log(name, {"codes": int(self.count)})

    def finish(self, trainer: Trainer, name: str, frames: Frames) -> None:
        self.minimise_objective(trainer, f"{name}/objective", frames, Schedule(self.schedule.steps, BATCH, 3e-3))

    def validation_loss(self, frames: Frames, rows: np.ndarray) -> float:
        """Squared error would favour a layer that follows the largest moving thing, whether it is steered or not."""
        return -self._survey(frames, rows[:SURVEY_ROWS])[0][self.layer].item()

    def infer(self, window: Tensor) -> Inference:
        with torch.no_grad():
            spectrum = self._spectra(window[:, : self.history], self.layer[None])
            matches = self._matches(spectrum, self._change_spectrum(window))[:, 0]
            matches = (matches - matches.mean(1, keepdim=True)) / (matches.amax(1) - matches.amin(1) + 1e-8)[:, None]
        live = self.displacements[: on_host(self.count)]
        logits = self.log_sharpness.exp() * matches[:, live] + self.code_biases[: len(live)]
        return Inference.categorical(padded(logits, self.latent_size, UNUSED), matches)

    def step(self, past: Tensor, latents: Tensor) -> Tensor:
        count = on_host(self.count)
        weights = latents[..., :count] @ F.one_hot(self.displacements[:count], len(self.shifts)).float()
        return irfft2(self._spectra(past, self.layer[None]) * self._movement(weights), self.size).flatten(2)

    def errors(self, window: Tensor) -> Tensor:
        live = torch.eye(self.latent_size, device=window.device)[: on_host(self.count)].expand(len(window), -1, -1)
        errors = squared_error(self.step(window[:, : self.history], live), self.units.change(window))
        return padded(errors, self.latent_size, 0)

    def _spectra(self, past: Tensor, layers: Tensor | slice) -> Tensor:
        """(B, layers, C, H, W/2 + 1) the Fourier transforms of the current frame's layers, in `units`."""
        frame = 2 * past[:, -1] - 1
        hidden = F.relu(self.stem(patches(frame, 2)))
        hidden = hidden + F.relu(self.block(hidden))
        weight, bias = self.heads[layers].flatten(0, 1)[..., None, None], self.head_biases[layers].flatten()
        pixels = F.pixel_shuffle(F.conv2d(hidden, weight, bias).contiguous(), 2).unflatten(1, (-1, self.channels + 1))
        paint, mask = pixels.split([self.channels, 1], 2)
        return rfft2(torch.addcmul(paint, mask, frame[:, None]) * (0.5 / self.units.standardise.scale))

    def _change_spectrum(self, window: Tensor) -> Tensor:
        return rfft2(self.units.change(window).unflatten(1, self.units.shape))

    def _matches(self, spectra: Tensor, change: Tensor) -> Tensor:
        """(B, layers, shifts) up to a constant, half of the squared error that each displacement would remove."""
        return irfft2(((change + spectra) * spectra.conj()).sum(2), self.size).flatten(2)[..., self.shifts]

    def _movement(self, weights: Tensor) -> Tensor:
        """(B, M, shifts) → what multiplies a layer's spectrum to give the change that moving it causes."""
        kernel = weights.new_zeros(*weights.shape[:2], self.size[0] * self.size[1]).index_copy(2, self.shifts, weights)
        return rfft2(kernel.unflatten(2, self.size))[:, :, None] - 1

    def _free_movement_error(self, window: Tensor) -> Tensor:
        spectra, change = self._spectra(window[:, : self.history], slice(None)), self.units.change(window)
        with torch.no_grad():
            matches = self._matches(spectra, self._change_spectrum(window))
            movement = self._movement((matches / (SOFTNESS * matches.std(2, keepdim=True) + 1e-8)).softmax(2))
        error = (irfft2((spectra * movement).sum(1), self.size).flatten(1) - change).square().mean(1)
        return error / self._weight(change)

    def _survey(self, frames: Frames, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """For each layer, the error that repeating its last displacement would add; and (B, layers) displacements."""

        def matches(batch: np.ndarray) -> Tensor:
            window = frames[batch]
            found = self._matches(self._spectra(window[:, : self.history], slice(None)), self._change_spectrum(window))
            return found / (self.units.size * self._weight(self.units.change(window)))[:, None, None]

        now = in_batches(matches, rows, 2 * BATCH)
        before = in_batches(matches, rows - (frames.windows.steps[rows] > 0), 2 * BATCH).argmax(2, keepdim=True)
        return (now.amax(2) - now.gather(2, before)[..., 0]).mean(0), now.argmax(2)

    @staticmethod
    def _weight(change: Tensor) -> Tensor:
        """Keeps the few frames in which everything changes from outweighing the rest."""
        return change.square().mean(1) + 1
