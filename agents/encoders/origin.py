"""How `train-encoder` was called and what it measured, which the encoder's own manifest does not say."""

import json
import os
from pathlib import Path
from typing import Any

from latent_actions.data.trajectories import Trajectories, digest
from latent_actions.ebvae.samples import environment_of
from latent_actions.storage.files import file_digest, read_manifest, write_manifest
from latent_actions.storage.weights import CONFIG

ORIGIN, METRICS, FORMAT_VERSION = "origin.json", "metrics.json", 1


def write_origin(folder: Path, settings: dict[str, Any], recordings: str, code: str | None, task: str) -> None:
    """The fingerprints are of the recordings, of the user's own environment, and of all that decides the encoder."""
    content = {
        "task": task,
        "recordings": recordings,
        "code": code,
        "encoder": file_digest(folder / CONFIG),
        "settings": json.loads(json.dumps(settings, default=os.path.abspath)),
    }
    write_manifest(folder / ORIGIN, "origin", FORMAT_VERSION, content)


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    write_manifest(folder / METRICS, "metrics", FORMAT_VERSION, {"encoder": file_digest(folder / CONFIG), **metrics})


def read_origin(folder: Path) -> dict[str, Any]:
    return _about_encoder(folder / ORIGIN).get("settings", {})


def encoder_metrics(folder: Path) -> dict[str, Any]:
    return _about_encoder(folder / METRICS)


def task_of(folder: Path) -> str | None:
    return _about_encoder(folder / ORIGIN).get("task")


def code_changed(folder: Path, code: str | None) -> bool:
    """Whether the user's environment has been edited. An origin that does not record its code cannot tell."""
    return _about_encoder(folder / ORIGIN).get("code", code) != code


def summary_of(data: Trajectories, environments_from: Any) -> tuple[str, list[Any]]:
    """All that an encoder sees of these recordings, in brief."""
    return digest(data.without_actions()), [environment_of(episode, environments_from) for episode in data.episodes]


def learned_from(folder: Path) -> str | None:
    """The fingerprint of the recordings that `write_origin` was given."""
    return read_manifest(folder / ORIGIN, "origin", FORMAT_VERSION).get("recordings")


def _about_encoder(path: Path) -> dict[str, Any]:
    """Empty if the encoder beside it was saved from Python, even over one that the command made."""
    if not path.exists():
        return {}
    content = read_manifest(path, path.stem, FORMAT_VERSION)
    return content if content["encoder"] == file_digest(path.with_name(CONFIG)) else {}
