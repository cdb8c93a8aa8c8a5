"""How `train-encoder` was called, which the encoder's own manifest does not say."""

import json
import os
from pathlib import Path
from typing import Any

from latent_actions.data.trajectories import Trajectories, digest
from latent_actions.ebvae.samples import environment_of
from latent_actions.storage.files import file_digest, read_manifest, write_manifest
from latent_actions.storage.weights import CONFIG

ORIGIN, FORMAT_VERSION = "origin.json", 1


def write_origin(folder: Path, settings: dict[str, Any], recordings: str) -> None:
    content = {
        "recordings": recordings,
        "encoder": file_digest(folder / CONFIG),
        "settings": json.loads(json.dumps(settings, default=os.path.abspath)),
    }
    write_manifest(folder / ORIGIN, "origin", FORMAT_VERSION, content)


def read_origin(folder: Path) -> dict[str, Any]:
    """Empty if the encoder was saved from Python, even over one that the command made."""
    if not (folder / ORIGIN).exists():
        return {}
    content = read_manifest(folder / ORIGIN, "origin", FORMAT_VERSION)
    return content["settings"] if content["encoder"] == file_digest(folder / CONFIG) else {}


def summary_of(data: Trajectories, environments_from: Any) -> tuple[str, list[Any]]:
    """All that an encoder sees of these recordings, in brief."""
    return digest(data.without_actions()), [environment_of(episode, environments_from) for episode in data.episodes]


def learned_from(folder: Path) -> str | None:
    """The fingerprint of the recordings that `write_origin` was given."""
    return read_manifest(folder / ORIGIN, "origin", FORMAT_VERSION).get("recordings")
