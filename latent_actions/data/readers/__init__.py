"""One reader for each outside format, and the choice among them."""

from collections.abc import Callable
from pathlib import Path

from gymnasium import spaces

from latent_actions.data import store
from latent_actions.data.episode import Episode
from latent_actions.data.readers import npz
from latent_actions.errors import InputError

READERS: dict[str, Callable[[Path], list[Episode]]] = {".npz": npz.read}


def read(path: Path) -> tuple[list[Episode], spaces.Discrete | None]:
    """The episodes at `path`, and their action space where the format records one."""
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path.")
    if path.is_dir():
        return store.read(path)
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not in a format that can be read; give a dataset folder or an .npz file.")
    return READERS[path.suffix.lower()](path), None
