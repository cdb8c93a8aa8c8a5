"""A module on disk: safetensors weights and a JSON config that is written last. Nothing is pickled."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from latent_actions.storage.files import claim_folder, member, read_manifest, reading, replacing, write_manifest
from latent_actions.storage.locks import locked

CONFIG = "config.json"
WEIGHT_FILES = f"weights-{'[0-9a-f]' * 12}.safetensors"


def save_tensors(folder: Path, kind: str, version: int, config: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Replaces a saved `kind` of module in `folder` once the new one is whole, and refuses to replace anything else."""
    content = serialised(tensors)
    name = _name_for(content)
    with locked(folder):
        claim_folder(folder, CONFIG, kind, version, WEIGHT_FILES)
        with replacing(folder / name, len(content)) as file:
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


def serialised(tensors: Mapping[str, Tensor]) -> bytes:
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    return save({name: t.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, t in tensors.items()})


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def take_prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Remove from `tensors` what `prefixed` put in, and return it."""
    names = [name for name in tensors if name.startswith(f"{prefix}/")]
    return {name.removeprefix(f"{prefix}/"): tensors.pop(name) for name in names}


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Adam's moments and step counts. Its rates are left out, as they follow from the settings."""
    state = optimizer.state_dict()["state"]
    return {f"{index}/{name}": tensor for index, entries in state.items() for name, tensor in entries.items()}


def load_optimizer(optimizer: torch.optim.Optimizer, tensors: Mapping[str, Tensor]) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        index, name = key.split("/")
        # Fused kernels take it for granted that a moment is laid out like its parameter.
        like = tensor if name == "step" else parameters[int(index)]
        state.setdefault(int(index), {})[name] = torch.empty_like(like).copy_(tensor)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _name_for(content: bytes) -> str:
    return f"weights-{hashlib.sha256(content).hexdigest()[:12]}.safetensors"
