"""The classes that a checkpoint may name without the user's say: parts of a model, and plain wrappers."""

import collections
import importlib
import io
import pickle
import re
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common import buffers, noise, running_mean_std, type_aliases, utils
from stable_baselines3.common.vec_env import VecNormalize

from latent_actions.errors import InputError
from latent_actions.runtime.trust import UntrustedError, is_trusted, trusted_object

STORED_CODE = "cloudpickle"
"""It rebuilds the functions and classes that were saved from a script, so to trust it is to trust any pickle."""
MODEL_MODULES = re.compile(
    r"(stable_baselines3|sb3_contrib|torch\.optim|torch\.nn\.modules|gymnasium\.spaces|latent_actions\.agents)(\.\w+)*"
)
MODEL_PARTS = (
    torch.nn.Module,
    torch.optim.Optimizer,
    gym.Space,
    buffers.BaseBuffer,
    noise.ActionNoise,
    running_mean_std.RunningMeanStd,
    type_aliases.TrainFreq,
    VecNormalize,
    Enum,
    *(kind for name, kind in vars(utils).items() if name.endswith("Schedule") and isinstance(kind, type)),
)
"""Not the algorithms, monitors or loggers in those modules, which make environments and write files."""
WRAPPER_MODULES = re.compile(
    r"gymnasium\.wrappers\.((transform|stateful)_(observation|action|reward)|common|atari_preprocessing)"
    r"|stable_baselines3\.common\.atari_wrappers|sb3_contrib\.common\.wrappers\.time_feature"
)
WRAPPER_PACKAGES = ("gymnasium.wrappers", "sb3_contrib.common.wrappers")
RANDOM_STATE = re.compile(r"numpy\.random\.(_pickle|_pcg64|_mt19937|bit_generator|mtrand):\w+")


@cache
def plain_builders() -> dict[tuple[str, str], Any]:
    """What containers and arrays are rebuilt by. NumPy 2 renamed its core, and a file may have either name."""
    core = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    builders: dict[tuple[str, str], Any] = {("numpy", "dtype"): np.dtype, ("numpy", "ndarray"): np.ndarray}
    for module, name in (("multiarray", "_reconstruct"), ("multiarray", "scalar"), ("numeric", "_frombuffer")):
        found = getattr(importlib.import_module(f"{core}.{module}"), name)
        builders |= {(f"{package}.{module}", name): found for package in ("numpy.core", "numpy._core")}
    kinds = (set, frozenset, bytearray, float, int, collections.OrderedDict, collections.deque, torch.device)
    kinds += (np.float32, np.float64, np.int64, np.uint8, type(Path()))  # type: ignore[assignment]
    return builders | {(kind.__module__, kind.__name__): kind for kind in kinds}


def model_part(module: str, name: str, holder: str) -> Any:
    """A known class, or anything from a trusted module. `holder` says where the name was found."""
    if builder := plain_builders().get((module, name)):
        return builder
    cause = f"{holder} names {module}.{name}, which is not among the classes that are known to be harmless"
    try:
        if RANDOM_STATE.fullmatch(f"{module}:{name}") and re.search("_ctor$|SeedSequence$|^PCG64$|^MT19937$", name):
            return getattr(importlib.import_module(module), name)
        if MODEL_MODULES.fullmatch(module):
            found = getattr(importlib.import_module(module), name, None)
            if isinstance(found, type) and issubclass(found, MODEL_PARTS) and MODEL_MODULES.fullmatch(found.__module__):
                return found
    except ImportError as error:
        raise InputError(f"{holder} cannot be imported ({error}); install its package, such as sb3-contrib.") from error
    if (found := trusted_object(module, name, cause)) is None:
        raise InputError(f"{holder} names {name}, which {module} lacks; install the version that it was saved with.")
    return found


def restored(content: bytes, holder: str) -> Any:
    """Unpickle what holds nothing but `model_part`s."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if module.partition(".")[0] == STORED_CODE:
                cause = f"{holder} holds the code of a function or class from its training script"
                raise UntrustedError.of(cause, STORED_CODE)
            return model_part(module, name, holder)

    if not is_trusted(STORED_CODE):
        return Unpickler(io.BytesIO(content)).load()
    try:
        return cloudpickle.loads(content)
    except (ImportError, AttributeError, TypeError) as error:
        raise InputError(
            f"{holder} cannot be imported ({error}); install the package that defines it. Code from the training "
            "script itself needs that script's version of Python."
        ) from error


def wrapper_class(path: str, holder: str) -> Any:
    """The known or trusted wrapper at this import path."""
    module, _, name = path.rpartition(".")
    if module in WRAPPER_PACKAGES or WRAPPER_MODULES.fullmatch(module):
        try:
            found = getattr(importlib.import_module(module), name, None)
        except ImportError as error:
            raise InputError(f"{holder} was trained behind {path} ({error}); install its package.") from error
        if isinstance(found, type) and issubclass(found, gym.Wrapper) and WRAPPER_MODULES.fullmatch(found.__module__):
            return found
    cause = f"{holder} was trained behind {path}, which is not among the wrappers that are known to be harmless"
    if (found := trusted_object(module, name, cause, "apply it yourself in a module:factory given as --env")) is None:
        raise InputError(f"{holder} was trained behind {path}, and {module} has no {name}; install the right version.")
    return found
