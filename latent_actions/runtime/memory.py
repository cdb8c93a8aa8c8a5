"""Tuning the allocator for training."""

import ctypes
import sys


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the system, which costs a third of a step on images.

    This holds for the whole process, so only programs and jobs call it, never the library in a user's own.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 2**29)
        mallopt(mmap_threshold, 2**25)
