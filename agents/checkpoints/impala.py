"""A Procgen agent from another code base: the state dict of the usual IMPALA network, whatever its layers' names."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticCnnPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from latent_actions.envs.procgen.demonstrators.script import N_ACTIONS
from latent_actions.errors import InputError
from latent_actions.nn.impala import impala_layers
from latent_actions.storage.files import reading

FRAME, CONVOLUTIONS_A_STAGE, STAGES = (3, 64, 64), 5, 3
SUFFIXES = (".pt", ".pth")
Layer = tuple[Tensor, Tensor]


def is_state_dict(path: Path) -> bool:
    """Both `torch.save` and Stable-Baselines3 write zip files, the latter with an entry called `data`."""
    with reading(path):
        if not (path.is_file() and zipfile.is_zipfile(path)):
            return path.is_file() and path.suffix in SUFFIXES
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("/data.pkl") for name in archive.namelist())


class ImpalaExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Box, widths: list[int], size: int) -> None:
        super().__init__(observation_space, size)
        self.layers = impala_layers(FRAME, widths, size)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images.contiguous(memory_format=torch.channels_last))


def impala_policy(path: Path, device: torch.device) -> ActorCriticCnnPolicy:
    """The layers are known by their shapes and order. The value is not read."""
    layers = _layers(path)
    convolutions = [layer for layer in layers if layer[0].ndim == 4]
    linear = [layer for layer in layers if layer[0].ndim == 2 and len(layer[0]) > 1]
    heads = [layer for layer in linear if len(layer[0]) in (N_ACTIONS, N_ACTIONS + 1)]
    hidden = [layer for layer in linear if len(layer[0]) not in (N_ACTIONS, N_ACTIONS + 1)]
    if (len(convolutions), len(hidden), len(heads)) != (STAGES * CONVOLUTIONS_A_STAGE, 1, 1):
        raise _other_network(path, f"{len(convolutions)} convolutions and {len(linear)} linear layers besides a value")
    widths = [len(weight) for weight, _ in convolutions[::CONVOLUTIONS_A_STAGE]]
    with torch.random.fork_rng([]):
        policy = ActorCriticCnnPolicy(
            spaces.Box(0, 255, FRAME, np.uint8),
            spaces.Discrete(N_ACTIONS),
            lambda progress: 0.0,
            net_arch=[],
            ortho_init=False,
            features_extractor_class=ImpalaExtractor,
            features_extractor_kwargs={"widths": widths, "size": len(hidden[0][0])},
        )
    ours = [part for part in policy.features_extractor.modules() if isinstance(part, nn.Conv2d | nn.Linear)]
    logits = heads[0][0][:N_ACTIONS], heads[0][1][:N_ACTIONS]  # One more output is the value.
    for part, (weight, bias) in zip([*ours, policy.action_net], [*convolutions, *hidden, logits], strict=True):
        if weight.shape != (wanted := part.get_parameter("weight").shape):
            raise _other_network(path, f"a layer of shape {tuple(weight.shape)} in place of {tuple(wanted)}")
        part.load_state_dict({"weight": weight, "bias": bias})
    policy.set_training_mode(False)
    return policy.to(device)


def _layers(path: Path) -> list[Layer]:
    """Each once, though a module that is registered under two names is stored under both."""
    with reading(path):
        try:
            content = torch.load(path, "cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{path} is not a plain state dict, and is not unpickled; if you trust it, load it in your own "
                "module:factory, or save `model.state_dict()` alone."
            ) from error
    found = _state_dicts(content)
    if len(found) != 1:
        raise InputError(f"{path} holds {len(found)} networks' state dicts; save the policy's alone.")
    tensors, layers = dict(found[0]), {}
    for name in [name.removesuffix("weight") for name in tensors if name.endswith("weight")]:
        if tensors[f"{name}weight"].ndim in (2, 4) and f"{name}bias" in tensors:
            weight, bias = tensors.pop(f"{name}weight"), tensors.pop(f"{name}bias")
            layers[weight.data_ptr()] = weight, bias
    if tensors:
        raise _other_network(path, f"an entry {next(iter(tensors))!r}")
    return list(layers.values())


def _state_dicts(content: Any) -> list[Mapping[str, Tensor]]:
    """A training script often keeps one beside its optimiser's, under a name of its own."""
    if not isinstance(content, Mapping):
        return []
    if any(str(name).endswith(".weight") for name in content):
        return [content] * all(isinstance(value, Tensor) for value in content.values())
    return [found for value in content.values() for found in _state_dicts(value)]


def _other_network(path: Path, found: str) -> InputError:
    return InputError(
        f"{path} is not Procgen's usual IMPALA network, as it has {found}; build that network in a function of your "
        "own, and give --policy module:factory."
    )
