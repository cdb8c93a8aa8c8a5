"""`.npz` files of arrays, as `numpy.savez` writes them."""

import zipfile
from pathlib import Path

import numpy as np

from latent_actions.data.episode import Episode
from latent_actions.data.readers.arrays import KNOWN_KEYS, episodes_from_arrays
from latent_actions.errors import InputError
from latent_actions.files import reading


def read(path: Path) -> list[Episode]:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a whole .npz archive; save it again with numpy.savez.")
    arrays = {}
    with reading(path), np.load(path, allow_pickle=False) as archive:
        for key in archive.files:
            try:
                arrays[key] = archive[key] if key in KNOWN_KEYS else np.empty(0)
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                raise InputError(
                    f"{path} holds Python objects under {key!r}, which are never unpickled; "
                    "join the episodes into one array and add `episode_starts`."
                ) from None
    try:
        return episodes_from_arrays(arrays, source=path.name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
