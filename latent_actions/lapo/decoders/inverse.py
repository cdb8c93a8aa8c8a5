"""The supervised inverse dynamics model, which is what anything else has to beat."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from latent_actions.data import Preprocessing
from latent_actions.lapo.decoders.base import Decoder, TrainingSet
from latent_actions.lapo.decoders.features import Features, Source
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import FEWEST_STEPS, schedule_for
from latent_actions.nn.frames import Frames
from latent_actions.spaces import ActionSpec

STEPS_FOR_ONE_LABEL = 40
"""On images, the steps grow with the square root of the labels."""


class InverseDecoder(Decoder):
    """A network on the observations around a transition. It needs no latent actions."""

    title, conditions_on, slow = "supervised inverse dynamics model", "transition", True
    tried_below = 0.88

    def __init__(self, network: Policy, spec: ActionSpec) -> None:
        super().__init__(0, 0, spec)
        self.network = network

    @classmethod
    def suits(cls, source: Source, spec: ActionSpec) -> bool:
        return isinstance(source, Preprocessing)

    @classmethod
    def is_promising(cls, source: Source, labels: int) -> bool:
        """On state vectors the perceptrons see all that it does."""
        return isinstance(source, Preprocessing) and (source.image_size is not None or source.symbolic)

    @classmethod
    def sizes_for(cls, source: str, training: TrainingSet) -> dict[str, Any]:
        """On images it also sees the frame before and the frame after, as an action may show partly a step late."""
        settings, data = training.settings, training.labels.data
        sizes = {"history": settings.history or 1, "future": settings.future, "network": "mlp", "width": settings.width}
        if data.preprocessing.image_size is None:
            return sizes
        future = max(settings.future, min(2, max(map(len, data.episodes))))
        return sizes | {"history": max(settings.history or 1, 2), "future": future, "network": "pooled"}

    @classmethod
    def build(cls, source: Any, spec: ActionSpec, **sizes: Any) -> Decoder:
        seen = replace(source, history=sizes["history"])
        return cls(Policy(seen, spec.size, sizes["network"], sizes["width"], sizes["future"]), spec)

    def learn(self, source: str, training: TrainingSet) -> None:
        network, labels, trainer = self.network, training.labels, training.trainer
        frames, schedule = self._frames(training.labelled), schedule_for(network.trunk.schedule, len(labels.rows))
        if network.preprocessing.image_size is not None:
            steps = np.clip(STEPS_FOR_ONE_LABEL * len(labels.rows) ** 0.5, FEWEST_STEPS, network.trunk.schedule.steps)
            schedule = replace(schedule, steps=int(steps))
        network.trunk.fit(frames.typical(trainer.rng("decoder/inverse model")))

        def loss(batch: np.ndarray) -> dict[str, Tensor]:
            outputs, actions = network(frames[labels.rows[batch]]), labels.actions[batch]
            return {"loss": self.spec.loss(outputs, actions), **self.spec.scores(outputs, actions)}

        trainer.fit("decoder/inverse model", network, loss, np.arange(len(labels.rows)), schedule)

    def estimate(self, source: str, data: Features, rows: np.ndarray) -> Tensor:
        return self.as_vectors(self.network.outputs(self._frames(data), rows))

    def _frames(self, data: Features) -> Frames:
        return Frames(data.data, self.network.preprocessing, self.network.head.weight.device, self.network.future)
