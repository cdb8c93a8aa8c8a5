"""`.npz` files of arrays, as `numpy.savez` writes them."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from latent_actions.data.episode import BLOCK_VALUES, Episode
from latent_actions.data.readers import lapo_chunks
from latent_actions.data.readers.arrays import episodes_from_arrays, is_known
from latent_actions.data.readers.intake import Intake
from latent_actions.data.readers.npy import read_header
from latent_actions.data.spool import spooled
from latent_actions.errors import InputError

SUFFIXES = (".npz",)


def read(path: Path, intake: Intake) -> Iterator[Episode]:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a whole .npz archive; save it again with numpy.savez.")
    with zipfile.ZipFile(path) as archive:
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
        chunk = lapo_chunks.is_chunk(members)
        wanted = {name for name in members if (name in lapo_chunks.KEYS if chunk else is_known(name, intake))}
        arrays = {name: _array(archive, info) if name in wanted else np.empty(0) for name, info in members.items()}
    return (lapo_chunks.episodes if chunk else episodes_from_arrays)(arrays, intake.name(path), intake)


def _array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> np.ndarray:
    """`numpy.load` would hold the whole array in memory, and allocate whatever its header claims."""
    with archive.open(info) as file:
        shape, order, dtype = read_header(file, info.file_size, info.filename[:-4])
        content = spooled(np.frombuffer(piece, np.uint8) for piece in iter(lambda: file.read(BLOCK_VALUES), b""))
    return content.view(dtype).reshape(shape, order=order)
