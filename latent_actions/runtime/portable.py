"""Operations that torch cannot run, or cannot differentiate, on Apple's GPUs. There they go through the CPU."""

import torch
from torch import Tensor
from torch.nn import functional as F

LACKING = ("mps",)
"""The types of device that lack them."""


def log_normal_cdf(values: Tensor) -> Tensor:
    return torch.special.log_ndtr(_where_possible(values)).to(values.device)


def eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of a symmetric matrix in rising order, and its eigenvectors as columns."""
    values, vectors = torch.linalg.eigh(_where_possible(matrix))
    return values.to(matrix.device), vectors.to(matrix.device)


def solve(matrices: Tensor, targets: Tensor) -> Tensor:
    return torch.linalg.solve(_where_possible(matrices), _where_possible(targets)).to(matrices.device)


def log_abs_det(matrices: Tensor) -> Tensor:
    """(..., d, d) → (...). Its gradient needs `lu_solve`."""
    return _where_possible(matrices).slogdet()[1].to(matrices.device)


def average_pool_to(images: Tensor, size: tuple[int, int]) -> Tensor:
    """(B, C, H, W) → (B, C, *size). Apple's kernel takes only sizes that divide each other."""
    return F.adaptive_avg_pool2d(_where_possible(images), size).to(images.device)


def _where_possible(tensor: Tensor) -> Tensor:
    return tensor.cpu() if tensor.device.type in LACKING else tensor
