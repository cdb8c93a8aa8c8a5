"""A module on disk: safetensors weights and a JSON config that is written last. Nothing is pickled."""

import hashlib
from pathlib import Path
from typing import Any

from safetensors.torch import load, save
from torch import Tensor, nn

from latent_actions.files import claim_folder, member, read_manifest, reading, replacing, write_manifest

CONFIG = "config.json"
WEIGHT_FILES = "weights-*.safetensors"


def save_module(folder: Path, kind: str, version: int, config: dict[str, Any], module: nn.Module) -> None:
    """Replaces a saved `kind` of module in `folder` once the new one is whole, and refuses to replace anything else."""
    claim_folder(folder, CONFIG, kind, version, WEIGHT_FILES)
    content = save({name: tensor.cpu().contiguous() for name, tensor in module.state_dict().items()})
    name = _name_for(content)
    with replacing(folder / name) as file:
        file.write(content)
    write_manifest(folder / CONFIG, kind, version, {**config, "weights": name})
    for old in folder.glob(WEIGHT_FILES):
        if old.name != name:
            old.unlink()


def load_module(folder: Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
    config = read_manifest(folder / CONFIG, kind, version)
    with reading(folder / CONFIG):
        path = member(folder, config["weights"])
    with reading(path):
        content = path.read_bytes()
        if _name_for(content) != path.name:
            raise ValueError("its checksum differs")
        return config, load(content)


def _name_for(content: bytes) -> str:
    return f"weights-{hashlib.sha256(content).hexdigest()[:12]}.safetensors"
