"""Learn to act from recordings that have no action labels."""

import lazy_loader

__version__ = "0.1.0"
# The names are listed in __init__.pyi and imported on first use, so that `--help` loads no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
