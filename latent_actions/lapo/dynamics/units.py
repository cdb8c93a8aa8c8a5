"""The units in which forward dynamics models predict: the change from the current frame, with a mean square near 1."""

import torch
from torch import Tensor, nn

from latent_actions.data import Preprocessing
from latent_actions.nn.inputs import Standardise


class Units(nn.Module):
    """Vectors are standardised dimension by dimension."""

    def __init__(self, preprocessing: Preprocessing, future: int) -> None:
        super().__init__()
        self.history, self.shape = preprocessing.history, (future, *preprocessing.frame_shape)
        self.size = torch.Size(self.shape).numel()
        self.standardise = Standardise(
            self.size if preprocessing.image_size is None else 1, preprocessing.columns.binary
        )

    def fit(self, window: Tensor) -> None:
        self.standardise.fit(self._difference(window))

    def change(self, window: Tensor) -> Tensor:
        """(B, size) from a window of history and future."""
        return self.standardise(self._difference(window))

    def future(self, past: Tensor, change: Tensor) -> Tensor:
        """The frames to which a `change` leads."""
        return past[:, -1:] + (change * self.standardise.scale + self.standardise.mean).unflatten(1, self.shape)

    def _difference(self, window: Tensor) -> Tensor:
        return (window[:, self.history :] - window[:, self.history - 1 : self.history]).flatten(1)


class ImageUnits(Units):
    """All pixels share one scale, and no change is zero."""

    def fit(self, window: Tensor) -> None:
        self.standardise.scale.fill_(self._difference(window).square().mean().sqrt().clamp(min=1e-4))

    def change(self, window: Tensor) -> Tensor:
        return self._difference(window) / self.standardise.scale


def units_for(preprocessing: Preprocessing, future: int) -> Units:
    return (Units if preprocessing.image_size is None else ImageUnits)(preprocessing, future)
