"""A continuous latent action that a few labels hold in place, after CLAM and LAOM."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Preprocessing
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.dynamics.base import Inference
from latent_actions.lapo.dynamics.free_form.continuous import ContinuousModel
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.nn.inputs import VectorInputs
from latent_actions.training import Schedule, Trainer, threads_for


class JointModel(ContinuousModel):
    """The latent's first `action_size` numbers are fitted to the labels while all of it serves the forward model.

    That is a linear decoder, trained jointly. The remaining numbers take up whatever else a transition shows, which
    would otherwise leak into the action's (Example 2).
    """

    uses_labels, most_restarts = True, 1
    needs = "actions that are not Discrete, or an action_size"
    vector_schedule = Schedule(1500, 128, 5e-3, weight_decay=0.3)
    image_schedule = Schedule(1500, 16, 3e-3, weight_decay=0.1)

    def __init__(self, preprocessing: Preprocessing, settings: Settings) -> None:
        super().__init__(preprocessing, settings)
        frames, vectors = self.history + settings.future, preprocessing.image_size is None
        self.inputs = VectorInputs(preprocessing, frames) if vectors else None
        # Most bodies answer a force almost linearly, and a linear path holds in states that no label shows.
        self.shortcut = nn.Linear(self.inputs.size, self.latent_size) if self.inputs else None

    @classmethod
    def suits(cls, preprocessing: Preprocessing, settings: Settings) -> bool:
        return settings.action_size is not None

    @classmethod
    def latent_size_for(cls, settings: Settings) -> int:
        return settings.latent_size + (settings.action_size or 0)

    @property
    def repeats_observations(self) -> bool:
        return self.inputs is not None

    def fit_statistics(self, window: Tensor) -> None:
        super().fit_statistics(window)
        if self.inputs:
            self.inputs.fit(window)

    def fit(self, trainer: Trainer, name: str, frames: Frames, restart: int, labels: Labels | None = None) -> None:
        self.fit_statistics(frames.typical(trainer.rng(name)))
        labelled = self.windows(labels.data) if labels else None

        def loss(rows: np.ndarray) -> dict[str, Tensor]:
            window = frames[rows]
            if labels is None or labelled is None:
                return {"loss": self._forward_error(window, self.infer(window).latent), "window": window}
            # The rows are random already, so they pick the labels too, whichever rank they fall to.
            chosen = rows % len(labels.rows)
            window = torch.cat([labelled[labels.rows[chosen]], window])
            latent = self.infer(window).latent
            error = self._forward_error(window[len(rows) :], latent[len(rows) :])
            decoding = labels.spec.regression_loss(
                latent[: len(rows), : labels.spec.vector_size], labels.actions[chosen]
            )
            return {"loss": error + decoding, "error": error, "decoding": decoding, "window": window}

        with threads_for(self.preprocessing):
            trainer.fit(f"{name}/objective", self, loss, frames.training_rows, self.schedule)

    def infer(self, window: Tensor) -> Inference:
        """State vectors are their own best features: a learned summary of them only loses what a decoder needs."""
        hidden = self.trunk(window)
        latent = self.head(hidden)
        if self.inputs is None or self.shortcut is None:
            features = torch.cat([latent, hidden], 1)
        else:
            seen = self.inputs(window)
            latent = latent + self.shortcut(seen)
            features = torch.cat([seen, window[:, -1]], 1)
        return Inference(torch.cdist(latent.detach(), self.centres).argmin(1), latent, features)

    def _forward_error(self, window: Tensor, latent: Tensor) -> Tensor:
        predicted = self.step(window[:, : self.history], latent[:, None])[:, 0]
        return F.smooth_l1_loss(predicted, self.units.change(window), beta=0.1)
