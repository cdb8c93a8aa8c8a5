"""The algorithms that can start from a decoded policy, and what each needs."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from latent_actions.errors import InputError

CHOICES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True)
class Family:
    """An algorithm and its subclasses. `policy` names a module of this package and a class in it."""

    package: str
    title: str
    policy: str
    action_spaces: tuple[type[spaces.Space], ...] = (spaces.Box, *CHOICES)

    def algorithm(self) -> Any:
        try:
            return getattr(import_module(self.package), self.title)
        except ImportError as error:
            raise InputError(f"{self.title} needs sb3-contrib; run `pip install sb3-contrib`.") from error

    def policy_class(self) -> Any:
        module, name = self.policy.split(":")
        return getattr(import_module(f"{__package__}.{module}"), name)

    def require_takes(self, space: spaces.Space) -> None:
        if not isinstance(space, self.action_spaces):
            able = ", ".join(family.title for family in ALGORITHMS.values() if isinstance(space, family.action_spaces))
            raise InputError(f"{self.title} cannot take the actions {space}; use one of {able}.")


ALGORITHMS = {
    "ppo": Family("stable_baselines3", "PPO", "policy:LatentPolicy"),
    "a2c": Family("stable_baselines3", "A2C", "policy:LatentPolicy"),
    "sac": Family("stable_baselines3", "SAC", "residual:ResidualPolicy", (spaces.Box,)),
    "td3": Family("stable_baselines3", "TD3", "residual:DeterministicResidualPolicy", (spaces.Box,)),
    "dqn": Family("stable_baselines3", "DQN", "q_policy:QPolicy", (spaces.Discrete,)),
    "tqc": Family("sb3_contrib", "TQC", "residual:ResidualPolicy", (spaces.Box,)),
    "qrdqn": Family("sb3_contrib", "QRDQN", "q_policy:QPolicy", (spaces.Discrete,)),
    "maskable-ppo": Family("sb3_contrib", "MaskablePPO", "maskable:MaskableLatentPolicy", CHOICES),
}
WHY_NOT = {
    "ortho_init": "it would overwrite the pretrained weights",
    "net_arch": "the layers are the pretrained model's, whose `network` and `width` set them",
    "use_sde": "the policy has noise of its own",
    "freeze_trunk": "off-policy algorithms always keep the whole pretrained model fixed",
}


def name_of(algorithm: type[BaseAlgorithm]) -> str:
    """Its key in `ALGORITHMS`. TRPO and any other that takes PPO's policies count as "ppo"."""
    ancestors = {(kind.__module__.partition(".")[0], kind.__name__) for kind in algorithm.__mro__}
    if ("sb3_contrib", "RecurrentPPO") in ancestors:
        raise InputError("RecurrentPPO needs a recurrent policy; use PPO, with a model whose `history` is above 1.")
    for name, family in ALGORITHMS.items():
        if (family.package, family.title) in ancestors:
            return name
    if issubclass(algorithm, OnPolicyAlgorithm):
        return "ppo"
    known = ", ".join(family.title for family in ALGORITHMS.values())
    raise InputError(f"{algorithm.__name__} needs a kind of policy of its own; use TRPO or one of {known}.")


def policy_options(policy: type, given: Mapping[str, Any], use_sde: bool) -> dict[str, Any]:
    """The user's `policy_kwargs`, which must be ones that mean something for a pretrained `policy`."""
    options = {name: value for name, value in given.items() if (name, value) != ("ortho_init", False)}
    accepted = [
        name
        for name, parameter in inspect.signature(policy).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and name not in ("config", "use_sde")
    ]
    for name in (*options, *["use_sde"] * use_sde):
        if name not in accepted:
            reason = WHY_NOT.get(name, f"it takes only {', '.join(accepted)}")
            raise InputError(f"A pretrained policy cannot take `{name}`: {reason}; leave it out.")
    return options


def takes(algorithm: type, setting: str) -> bool:
    """A subclass may fix a setting that its family takes, as DDPG does."""
    for kind in algorithm.__mro__:
        parameters = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
        if setting in parameters or not any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
            return setting in parameters
    return False
