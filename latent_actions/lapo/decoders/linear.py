"""For continuous actions, on state vectors that leave out the velocities."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Preprocessing
from latent_actions.lapo.decoders.base import BATCH, Decoder, TrainingSet
from latent_actions.lapo.decoders.features import Features, Source
from latent_actions.nn.frames import Frames
from latent_actions.nn.inputs import VectorInputs
from latent_actions.spaces import ActionSpec
from latent_actions.training import doubles, in_batches

HISTORIES, CLEAR = (2, 4, 6), 0.5
"""It sees more frames for as long as they cut its error to this share."""
MOST_INPUTS = 512
RIDGES = (1e-8, 1e-6, 1e-4, 1e-2)


class LinearDecoder(Decoder):
    """Ridge regression on the latest frames and the next. Where only positions are seen, the earlier ones tell how much
    of a move was momentum. Without them, a decoder that learned from jerky exploration misjudges smooth recordings.
    """

    title, conditions_on = "linear map of the latest frames", "transition"

    def __init__(self, seen: Preprocessing, future: int, spec: ActionSpec) -> None:
        super().__init__(0, 0, spec)
        self.seen, self.future, self.inputs = seen, future, VectorInputs(seen, seen.history + future)
        self.map = nn.Linear(self.inputs.size + 1, spec.vector_size, bias=False)

    @classmethod
    def suits(cls, source: Source, spec: ActionSpec) -> bool:
        if not isinstance(source, Preprocessing) or source.image_size:
            return False
        return spec.continuous and 2 * source.frame_shape[0] <= MOST_INPUTS

    @classmethod
    def sizes_for(cls, source: str, training: TrainingSet) -> dict[str, Any]:
        seen: Any = training.labelled.sources[source]
        future, spec = training.settings.future, training.labels.spec

        def error(history: int) -> float:
            return cls(replace(seen, history=history), future, spec).to(training.trainer.device)._solve(training)

        history, least = seen.history, error(seen.history)
        for longer in (n for n in HISTORIES if seen.history < n <= MOST_INPUTS / seen.frame_shape[0] - future):
            if (found := error(longer)) > CLEAR * least:
                break
            history, least = longer, found
        return {"history": history, "future": future}

    @classmethod
    def build(cls, source: Any, spec: ActionSpec, **sizes: Any) -> Decoder:
        return cls(replace(source, history=sizes["history"]), sizes["future"], spec)

    def learn(self, source: str, training: TrainingSet) -> None:
        self._solve(training)

    def estimate(self, source: str, data: Features, rows: np.ndarray) -> Tensor:
        frames = self._frames(data)
        return in_batches(lambda batch: self.map(self._design(frames[batch])).clamp(-1, 1), rows, BATCH)

    @torch.no_grad()
    def _solve(self, training: TrainingSet) -> float:
        """Choose the ridge by generalised cross-validation, and give that estimate of the squared error."""
        labels, frames = training.labels, self._frames(training.labelled)
        self.inputs.fit(window := frames[labels.rows])
        design, targets = doubles(self._design(window)), doubles(self.spec.vectors(labels.actions))
        variances, axes = torch.linalg.eigh(design.T @ design)
        fits = []
        for shrunk in (variances.clamp(min=0) + ridge * len(design) for ridge in RIDGES):
            weights = axes / shrunk @ axes.T @ design.T @ targets
            left = (1 - (variances / shrunk).sum() / len(design)).clamp(min=1e-3)
            fits.append((((design @ weights - targets) / left).square().mean().item(), weights))
        error, weights = min(fits, key=lambda fit: fit[0])
        self.map.weight.copy_(weights.T)
        return error

    def _design(self, window: Tensor) -> Tensor:
        return F.pad(self.inputs(window), (0, 1), value=1)

    def _frames(self, data: Features) -> Frames:
        return Frames(data.data, self.seen, self.map.weight.device, self.future)
