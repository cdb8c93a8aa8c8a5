"""Choosing a device, and making it repeat its results."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from latent_actions.errors import InputError
from latent_actions.runtime.ranks import local_rank, world_size

UNTRIED = "Nothing has been run on Apple's GPUs; if an operation is missing there, use 'cpu'."


def resolve_device(name: str | torch.device) -> torch.device:
    """ "auto" is a CUDA GPU where there is one, and otherwise the CPU. Under torchrun each rank takes its own GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if world_size() == 1:
            return torch.device(name)
    if str(name) == "cuda" and world_size() > 1 and torch.cuda.is_available():
        return _own_gpu()
    try:
        device = torch.device(name)
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} is not available here; use 'auto' or 'cpu'.") from error
    if device.type == "mps":
        if world_size() > 1:
            raise InputError("Several ranks cannot share Apple's GPU; run one process, or use 'cpu'.")
        warnings.warn(UNTRIED, stacklevel=1)
    return device


def agent_device(device: torch.device) -> torch.device:
    """Stable-Baselines3 sends float64 observations to the device as they are, which Apple's GPUs cannot take."""
    return torch.device("cpu") if device.type == "mps" else device


def _own_gpu() -> torch.device:
    if local_rank() >= (count := torch.cuda.device_count()):
        raise InputError(f"This node has more ranks than its {count} GPUs; lower --nproc-per-node, or use 'cpu'.")
    torch.cuda.set_device(local_rank())  # Or pinned memory and NCCL would take room on the first GPU as well.
    return torch.device("cuda", local_rank())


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
