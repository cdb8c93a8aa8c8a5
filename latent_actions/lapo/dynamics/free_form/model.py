"""Plain networks on either side of a categorical latent."""

from typing import Any

from torch import Tensor, nn

from latent_actions.data import Preprocessing
from latent_actions.lapo.dynamics.base import Inference, LatentActionModel
from latent_actions.lapo.dynamics.networks import ImageDynamics, VectorDynamics
from latent_actions.lapo.settings import Settings
from latent_actions.nn.trunks import CentredTrunk, MlpTrunk, Trunk


class FreeFormModel(LatentActionModel):
    """Problem (1) as printed, from a random start."""

    def __init__(self, preprocessing: Preprocessing, settings: Settings) -> None:
        super().__init__(preprocessing, settings)
        self.trunk = self._trunk_class()(preprocessing, self.history + settings.future, settings.width)
        self.head, self.dynamics = self._networks()

    def _trunk_class(self) -> type[Trunk]:
        return MlpTrunk if self.preprocessing.image_size is None else CentredTrunk

    def _networks(self) -> tuple[nn.Linear, Any]:
        head = nn.Linear(self.trunk.size, self.latent_size)
        if self.preprocessing.image_size is None:
            return head, VectorDynamics(self.preprocessing, self.latent_size, self.units.size, self.trunk.size)
        return head, ImageDynamics(self._seen(self.preprocessing), self.latent_size, self.settings.future)

    def fit_statistics(self, window: Tensor) -> None:
        super().fit_statistics(window)
        self.trunk.fit(window)
        if self.preprocessing.image_size is None:
            self.dynamics.inputs.fit(window[:, : self.history])

    def infer(self, window: Tensor) -> Inference:
        features = self.trunk(window)
        return Inference.categorical(self.head(features), features)

    def step(self, past: Tensor, latents: Tensor) -> Tensor:
        return self.dynamics(past, latents)
