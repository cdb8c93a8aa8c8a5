"""Cutting, moving and smoothing batches of images."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

OUTSIDE = 0.5
"""The grey that a crop shows beyond the frame's edge."""


def crop(images: Tensor, centres: Tensor, size: int, fill: float = OUTSIDE) -> Tensor:
    """(B, C, H, W) → (B, C, size, size), with each of the (B, 2) whole `centres` at index size // 2."""
    indices, inside = _window(centres - size // 2, (size, size), images.shape[2:])
    return _pixels(images, indices).masked_fill(~inside, fill).unflatten(2, (size, size))


def paste(images: Tensor, centres: Tensor, patches: Tensor) -> Tensor:
    """The inverse of `crop`: `images` with `patches` laid over them."""
    indices, inside = _window(patches.shape[2] // 2 - centres, images.shape[2:], patches.shape[2:])
    return torch.where(inside, _pixels(patches, indices), images.flatten(2)).view(images.shape)


def view_from(images: Tensor, offsets: Tensor) -> Tensor:
    """At each pixel p, the image at p + its whole (B, 2) offset. Edges are repeated."""
    return _pixels(images, _window(offsets, images.shape[2:], images.shape[2:])[0]).view(images.shape)


def shift(images: Tensor, displacements: Tensor) -> Tensor:
    """Move each image by a fraction of a pixel or more, interpolating."""
    whole = (-displacements).floor()
    down, right = (-displacements - whole)[..., None, None, None].unbind(1)
    corners = [
        view_from(images, whole.long() + whole.new_tensor(step).long()) for step in ((0, 0), (0, 1), (1, 0), (1, 1))
    ]
    return corners[0].lerp(corners[1], right).lerp(corners[2].lerp(corners[3], right), down)


def over_neighbours(images: Tensor, combine: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Tensor:
    """Apply a separable 3 × 3 filter, given as a function of three neighbours in a line."""
    images = F.pad(images, (1, 1, 1, 1), mode="replicate")
    images = combine(images[..., :-2], images[..., 1:-1], images[..., 2:])
    return combine(images[..., :-2, :], images[..., 1:-1, :], images[..., 2:, :])


def once_each(function: Callable[[Tensor], Tensor], clips: Tensor) -> Tensor:
    """(B, T, ...) → (B, T, ...) `function` of every item. Consecutive clips that overlap share the work."""
    count, length = clips.shape[:2]
    overlapping = (clips[1:, :-1] == clips[:-1, 1:]).flatten(1).all(1)
    fresh = torch.ones(count, length, dtype=torch.bool, device=clips.device)
    fresh[1:, :-1] = ~overlapping[:, None]
    last = fresh.sum(1).cumsum(0) - 1
    return function(clips[fresh])[last[:, None] + torch.arange(1 - length, 1, device=clips.device)]


def _window(corners: Tensor, size: tuple[int, ...], bounds: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """(B, 1, pixels) the nearest flat indices of windows at (B, 2) `corners`, and which are within `bounds`."""
    rows, columns = (corners[:, axis, None] + torch.arange(size[axis], device=corners.device) for axis in (0, 1))
    nearest_rows, nearest_columns = rows.clamp(0, bounds[0] - 1), columns.clamp(0, bounds[1] - 1)
    indices = nearest_rows[:, :, None] * bounds[1] + nearest_columns[:, None]
    inside = (rows == nearest_rows)[:, :, None] & (columns == nearest_columns)[:, None]
    return indices.flatten(1)[:, None], inside.flatten(1)[:, None]


def _pixels(images: Tensor, indices: Tensor) -> Tensor:
    return images.flatten(2).gather(2, indices.expand(-1, images.shape[1], -1))
