"""What changed among categories."""

import numpy as np
import torch
from torch import Tensor

from latent_actions.data import Preprocessing
from latent_actions.lapo.describers.base import Describer

SIZE = 48


class SymbolDescriber(Describer):
    """Three bags of random cosine features, in which any two different items are nearly orthogonal.

    The first holds how far each changed element moved among its categories. Those are so often numbered along a
    grid, or round the compass, that one action has the same few steps everywhere. The second holds each change's
    two categories, and the third the state. Only the last knows where in a grid an element is.
    """

    inertial = False
    elements: Tensor
    categories: Tensor
    channels: Tensor
    frequencies: Tensor
    phases: Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__(SIZE, SIZE, SIZE)
        for name, values in zip(("elements", "categories", "channels"), _layout(preprocessing), strict=True):
            self.register_buffer(name, torch.as_tensor(values), persistent=False)
        self.register_buffer("frequencies", 2 * torch.pi * torch.rand(4, SIZE))
        self.register_buffer("phases", 2 * torch.pi * torch.rand(len(self.channels), SIZE))
        self.weights[:SIZE] = 1

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        old, new = (
            frame.new_zeros(len(frame), len(self.channels))
            .index_add_(1, self.elements, frame * self.categories)
            .round()
            for frame in (before, after)
        )
        rows, elements = (old != new).nonzero().unbind(1)
        step, first, second, state = self.frequencies
        left, reached, phases = (
            old[rows, elements, None],
            new[rows, elements, None],
            self.phases[self.channels[elements]],
        )
        items = torch.cat([step * (reached - left) + phases, first * left + second * reached + phases], 1).cos()
        bags = items.new_zeros(len(old), 2 * SIZE).index_add_(0, rows, items)
        counts = (old != new).sum(1, keepdim=True).clamp(min=1)
        whole = (old[..., None] * state + self.phases).cos().sum(1) / len(self.channels) ** 0.5
        return torch.cat([bags / counts.sqrt(), whole], 1) * (2 / SIZE) ** 0.5


def _layout(preprocessing: Preprocessing) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's element and category, and each element's channel, which the cells of a grid share."""
    elements, categories, channels, first = [], [], [], 0
    for part in sorted(preprocessing.capture.parts, key=lambda part: not part.is_picture):
        own = np.arange(part.size)
        element, category = (own, np.ones_like(own)) if part.kind == "flags" else part.categories()
        elements.append(first + element)
        categories.append(category.astype(np.float32))
        depth = part.size if len(part.shape) < 2 else np.prod(part.shape[2:], dtype=int)
        channels.append(first + own % depth)
        first += part.size
    return np.concatenate(elements), np.concatenate(categories), np.concatenate(channels)
