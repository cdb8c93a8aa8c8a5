"""Moving values to and from a GPU without waiting for it.

While nothing waits, the CPU runs ahead: it gathers and sends the next batches as the GPU works on this one.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

_read = WeakIdKeyDictionary()


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """To a GPU it goes through pinned memory, on a stream of its own. A plain copy would wait for all queued work."""
    # Indices have 32 bits in NumPy 1 on Windows, and torch's losses take only 64.
    tensor = torch.from_numpy(np.require(array, np.int64 if array.dtype == np.int32 else None, ["C", "W"]))
    if device.type != "cuda":
        return tensor.to(device)
    copying, computing = _copy_stream(device), torch.cuda.current_stream(device)
    with torch.cuda.stream(copying):
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    computing.wait_stream(copying)
    tensor.record_stream(computing)
    return tensor


def doubles(tensor: Tensor) -> Tensor:
    """As float64 on the CPU. Apple's GPUs have no such type."""
    return tensor.cpu().double()


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def on_host(count: Tensor) -> int:
    """`int(count)`, for a buffer that seldom changes. The device is asked only after it has."""
    if count.is_inference():  # Such a tensor does not count its changes.
        return int(count)
    version, value = _read.get(count, (None, 0))
    if version != count._version:
        value = int(count)
        _read[count] = count._version, value
    return value


class UploadedIndices(TorchFunctionMode):
    """`tensor[rows]` with NumPy rows, which is how losses pick their batch, would make a plain copy of them."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.__getitem__ and not args[0].is_cpu:
            tensor, index = args
            parts = index if isinstance(index, tuple) else (index,)
            if any(isinstance(part, np.ndarray) for part in parts):
                args = tensor, tuple(upload(p, tensor.device) if isinstance(p, np.ndarray) else p for p in parts)
        return function(*args, **kwargs or {})
