"""How small networks run quickly on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from latent_actions.data import Preprocessing

SHORT = 128
"""The longest vector whose networks are all as small as their hidden layers."""


@contextmanager
def threads_for(preprocessing: Preprocessing) -> Iterator[None]:
    """One thread for short vectors, and otherwise as many as torch has.

    Their operations take microseconds, and each waits for all its threads. With another program on one of the
    cores, that makes a step ten to a hundred times as slow.
    """
    given = torch.get_num_threads()
    if given == 1 or preprocessing.image_size is not None or preprocessing.frame_shape[0] > SHORT:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(given)


@contextmanager
def without_denormals() -> Iterator[None]:
    """Adam's moments of idle units sink to numbers so small that a CPU computes with them far more slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
