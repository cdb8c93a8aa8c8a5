"""Recordings: in memory, on disk, and as windows for training. Needs numpy only."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that `--help` loads no NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
