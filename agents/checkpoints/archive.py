"""The policy in a Stable-Baselines3 archive. It names its policy's class, and never its algorithm."""

import base64
import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from torch import Tensor

from latent_actions.agents.checkpoints.known import restored
from latent_actions.agents.checkpoints.pickles import as_space, unpickled
from latent_actions.errors import InputError
from latent_actions.storage.files import reading

SERIALISED = ":serialized:"
UNREAD = ("lr_schedule", "exploration_schedule", "env")
"""An algorithm builds its schedules again from its settings, and would make any environment that `env` names."""


class Archive:
    """Its `fields` are as stored. Each is unpickled only on request: an old file's schedules can crash Python."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            # One that is named as an archive and does not open is damaged, as by a download that broke off.
            opens = zipfile.is_zipfile(path) or (path.suffix == ".zip" and path.is_file())
            if not (opens and zipfile.Path(path, "data").exists()):
                raise InputError(f"{path} is neither a run folder nor a Stable-Baselines3 checkpoint; check the path.")
            self.fields: dict[str, Any] = json.loads(self._read("data"))
        if "policy_class" not in self.fields:
            raise InputError(f"{path} has no policy of Stable-Baselines3's; files of Stable Baselines 2 are not read.")

    def value(self, name: str) -> Any:
        """A field, as plain data."""
        content = self._pickled(name)
        return self.fields.get(name) if content is None else unpickled(content)

    def space(self, name: str) -> spaces.Space:
        return as_space(self.value(name))

    def objects(self) -> dict[str, Any]:
        """As `custom_objects`, these leave Stable-Baselines3's own `load` nothing to unpickle."""
        with reading(self.path):
            return {
                name: None if name in UNREAD else self._restored(name)
                for name in self.fields
                if name in UNREAD or self._pickled(name) is not None
            }

    def policy(self, device: torch.device) -> BasePolicy:
        """With no algorithm around it, and so no buffer."""
        with reading(self.path):
            kind, options = self._restored("policy_class"), dict(self._restored("policy_kwargs") or {})
            weights = torch.load(io.BytesIO(self._read("policy.pth")), device, weights_only=True)
            options = {name: value for name, value in options.items() if name not in ("device", "sde_net_arch")}
            if issubclass(kind, ActorCriticPolicy):
                options, weights = _unshared({"use_sde": self.fields.get("use_sde", False), **options}, weights)
            if "n_delta" in self.fields:  # ARS has no optimiser, and its linear policy was once a bare layer.
                weights = {re.sub(r"^action_net\.(?=\D)", "action_net.0.", name): weights[name] for name in weights}
            else:
                options["lr_schedule"] = lambda progress: 0.0
            with torch.random.fork_rng([]):
                policy = kind(self.space("observation_space"), self.space("action_space"), **options).to(device)
            # Before version 1.7 the actor and the critic did not list the features that they share.
            for name in [name for name in weights if name.startswith("features_extractor.")]:
                for other in {f"pi_{name}", f"vf_{name}"} & policy.state_dict().keys():
                    weights.setdefault(other, weights[name])
            policy.load_state_dict(weights)
            if self.fields.get("use_sde"):  # Its noise was drawn at the scale of an untrained policy.
                with torch.random.fork_rng([]):
                    policy.reset_noise()
        policy.set_training_mode(False)
        return policy

    def _restored(self, name: str) -> Any:
        if (content := self._pickled(name)) is None:
            return self.fields.get(name)
        return self.space(name) if name.endswith("_space") else restored(content, f"The {name} of {self.path}")

    def _pickled(self, name: str) -> bytes | None:
        field = self.fields.get(name)
        return base64.b64decode(field[SERIALISED]) if isinstance(field, dict) and SERIALISED in field else None

    def _read(self, name: str) -> bytes:
        with zipfile.ZipFile(self.path) as archive:
            return archive.read(name)


def _unshared(options: dict[str, Any], weights: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Before version 1.8, `net_arch` began with layers that the actor and the critic shared. Each gets a copy."""
    layers = options.get("net_arch")
    if not isinstance(layers, list) or not layers:
        return options, weights
    shared = [size for size in layers if not isinstance(size, dict)]
    own = layers[-1] if isinstance(layers[-1], dict) else {}
    options = options | {"net_arch": {part: [*shared, *own.get(part, [])] for part in ("pi", "vf")}}
    if not any(name.startswith("mlp_extractor.shared_net.") for name in weights):
        return options, weights
    moved = {name: tensor for name, tensor in weights.items() if not name.startswith("mlp_extractor.")}
    for name in weights.keys() - moved.keys():
        _, network, index, kind = name.split(".")
        # Each layer is followed by its activation.
        place = int(index) + (0 if network == "shared_net" else 2 * len(shared))
        for target in ("policy_net", "value_net") if network == "shared_net" else (network,):
            moved[f"mlp_extractor.{target}.{place}.{kind}"] = weights[name]
    return options, moved
