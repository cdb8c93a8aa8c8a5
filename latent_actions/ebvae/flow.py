"""The shared map h from base codes z to the codes x that the decoder reads (Equation 7)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from latent_actions.nn.layers import zeroed
from latent_actions.runtime.portable import log_abs_det

WIDTH = 32


class Flow(nn.Module):
    """h⁻¹ is a stack of affine autoregressive layers and then a linear map. It starts as the identity."""

    def __init__(self, size: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_layer(size, reverse=index % 2 == 1) for index in range(layers))
        self.matrix = nn.Parameter(torch.eye(size))
        self.shift = nn.Parameter(torch.zeros(size))

    def forward(self, base: Tensor) -> Tensor:
        """x = h(z)."""
        latent = (base - self.shift) @ self.matrix.inverse()
        for layer in reversed(self.layers):
            latent = layer().inv(latent)
        return latent

    def inverse(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """z = h⁻¹(x), and log |det ∂z/∂x|."""
        volume = log_abs_det(self.matrix)
        for layer in self.layers:
            latent, change = layer().call_and_ladj(latent)
            volume = volume + change
        return latent @ self.matrix + self.shift, volume

    @torch.no_grad()
    def move(self, matrix: np.ndarray, shift: np.ndarray) -> None:
        """From now on, the base code is z @ matrix + shift."""
        self.shift.copy_(self.shift @ self.shift.new_tensor(matrix) + self.shift.new_tensor(shift))
        self.matrix.copy_(self.matrix @ self.matrix.new_tensor(matrix))


def _layer(size: int, *, reverse: bool) -> Any:
    validating = Distribution._validate_args
    from zuko.flows import MaskedAutoregressiveTransform

    # Importing zuko turns validation off for the whole process.
    Distribution.set_default_validate_args(validating)
    order: Any = torch.arange(size).flip(0) if reverse else torch.arange(size)
    layer: Any = MaskedAutoregressiveTransform(size, order=order, hidden_features=(WIDTH,), activation=nn.SiLU)
    zeroed(layer.hyper[-1] if size > 1 else layer)
    return layer
