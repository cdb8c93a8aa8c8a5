"""Choosing a device, and making it repeat its results."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from latent_actions.errors import InputError


def resolve_device(name: str | torch.device) -> torch.device:
    """ "auto" is a CUDA GPU where there is one, and otherwise the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} is not available here; use 'auto' or 'cpu'.") from error
    return device


@contextmanager
def repeatable_convolutions() -> Iterator[None]:
    """cuDNN's fastest kernels add in a varying order. The user's own setting is restored afterwards."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before
