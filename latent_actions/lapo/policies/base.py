"""Stage 2: a policy over latent actions, and the supervised fitting that it shares with the baselines."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data.preprocessing import Preprocessing
from latent_actions.lapo.policies.player.trunk import PlayerTrunk
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.nn.impala import ImpalaTrunk
from latent_actions.nn.layers import Trunk, trunk_for
from latent_actions.training import Schedule, Trainer
from latent_actions.training.schedules import Trapezoid
from latent_actions.training.trainer import in_batches

Network = Literal["auto", "player", "impala", "published"]
"""As it is stored. "auto" is the centred network for images, and the only one for vectors."""
VECTOR_SCHEDULE = Schedule(4000, 256, 5e-3, weight_decay=0.05)
IMAGE_SCHEDULES: dict[Network, Schedule] = {
    "auto": Schedule(5000, 64, 5e-3, weight_decay=0.2),
    "player": Trapezoid(1900, 64, 1.5e-2, weight_decay=0.1),
    "impala": Schedule(5000, 64, 1e-3, weight_decay=0.05),
    "published": Schedule(60_000, 128, 2e-4),
}
# A small dataset is not passed over more often than this, unless that would leave very few steps.
MOST_EPOCHS, FEWEST_STEPS = 60, 400


def network_of(settings: Settings) -> Network:
    """Where no player has been found."""
    if settings.preset == "published":
        return "published"
    return "auto" if settings.network == "centred" else settings.network


def _trunk(preprocessing: Preprocessing, n_frames: int, network: Network) -> Trunk:
    if network == "auto":
        return trunk_for(preprocessing, n_frames)
    if network == "player":
        return PlayerTrunk(preprocessing, n_frames)
    return ImpalaTrunk(preprocessing, n_frames, 4 if network == "published" else 1)


class Predictor(nn.Module):
    """From the history, and `future` frames after it, to logits or a vector."""

    def __init__(
        self, preprocessing: Preprocessing, n_outputs: int, future: int = 0, network: Network = "auto"
    ) -> None:
        super().__init__()
        self.future, self.network = future, network
        self.trunk = _trunk(preprocessing, preprocessing.history + future, network)
        self.head = nn.Linear(self.trunk.size, n_outputs)

    def forward(self, frames: Tensor) -> Tensor:
        return self.head(self.trunk(frames))

    def reader(self, frames: Frames) -> Callable[[np.ndarray], Tensor]:
        return frames.__getitem__ if self.future else frames.past

    def outputs(self, frames: Frames, rows: np.ndarray) -> Tensor:
        return in_batches(lambda batch: self(self.reader(frames)(batch)), rows, frames.batch_size)


def new_predictor(
    trainer: Trainer,
    name: str,
    frames: Frames,
    n_outputs: int,
    network: Network,
    *,
    sees_future: bool = False,
    start: Predictor | None = None,
) -> Predictor:
    """Ready to be trained on `frames`, from `start`'s trunk if that is given."""
    with trainer.seeded(f"{name}/weights"):
        predictor = Predictor(frames.preprocessing, n_outputs, frames.windows.future * sees_future, network)
    typical = frames.typical(trainer.rng(name))
    predictor.to(trainer.device).trunk.fit(typical if sees_future else typical[:, : frames.preprocessing.history])
    if start is not None:
        predictor.trunk.load_state_dict(start.trunk.state_dict())
    return predictor


def schedule_for(frames: Frames, network: Network, n_rows: int, steps: int | None) -> Schedule:
    usual = VECTOR_SCHEDULE if frames.preprocessing.image_size is None else IMAGE_SCHEDULES[network]
    return replace(usual, steps=steps or min(usual.steps, max(FEWEST_STEPS, MOST_EPOCHS * n_rows // usual.batch_size)))


def fit_predictor(
    trainer: Trainer,
    name: str,
    frames: Frames,
    rows: np.ndarray,
    targets: Tensor,
    n_outputs: int,
    *,
    steps: int | None = None,
    sees_future: bool = False,
    network: Network = "auto",
    start: Predictor | None = None,
) -> Predictor:
    """Classify (len(rows),) integer `targets`, or regress (len(rows), n_outputs) vectors, from `start`'s trunk."""
    predictor = new_predictor(trainer, name, frames, n_outputs, network, sees_future=sees_future, start=start)
    read = predictor.reader(frames)

    def loss(batch: np.ndarray) -> dict[str, Tensor]:
        outputs, wanted = predictor(read(rows[batch])), targets[batch]
        if wanted.is_floating_point():
            return {"loss": F.mse_loss(outputs, wanted)}
        return {"loss": F.cross_entropy(outputs, wanted), "accuracy": (outputs.argmax(1) == wanted).float().mean()}

    trainer.fit(name, predictor, loss, np.arange(len(rows)), schedule_for(frames, network, len(rows), steps))
    return predictor
