"""The interface of an action space. The data and the environments use it too, so torch is imported only on use."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import spaces

from latent_actions.errors import InputError
from latent_actions.registry import Registry

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributions import Distribution

ACTION_SPACES: Registry[type["ActionSpec"]] = Registry(
    "action space", {"discrete": "latent_actions.spaces.discrete:DiscreteActions"}
)


class ActionSpec(ABC):
    """How the actions of one Gymnasium `space` are stored, drawn, predicted and scored.

    Actions are in their stored form, with one row for each, everywhere but in the environment. `outputs` are the
    (B, `size`) parameters of a distribution over them, as a network gives them.
    """

    registry: ClassVar = ACTION_SPACES

    def __init__(self, space: Any) -> None:
        self.space = space

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActionSpec) and self.space == other.space

    def __hash__(self) -> int:
        return hash(repr(self.space))

    def to_json(self) -> dict[str, Any]:
        """What `stored_spec` rebuilds it from."""
        return {"kind": ACTION_SPACES.name_of(type(self)), **self.parameters()}

    @classmethod
    @abstractmethod
    def suits(cls, space: spaces.Space) -> bool: ...

    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """Plain JSON from which `space_from` makes the space again."""

    @staticmethod
    @abstractmethod
    def space_from(parameters: Mapping[str, Any]) -> spaces.Space: ...

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def stored_space(self) -> spaces.Space:
        """The space of the stored form, in which Stable-Baselines3's agents act."""

    @abstractmethod
    def to_env(self, actions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def from_env(self, actions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def require_within(self, actions: np.ndarray) -> None:
        """Refuse known actions that the space does not hold."""

    @abstractmethod
    def random(self, rng: np.random.Generator, count: int) -> np.ndarray: ...

    def covering(self, rng: np.random.Generator) -> np.ndarray:
        """A few random actions that together try all that the space offers."""
        return self.random(rng, self.size)

    def unseen(self, actions: np.ndarray) -> list[Any]:
        """The actions, if they can be listed, that these never show."""
        return []

    @abstractmethod
    def distribution(self, outputs: "Tensor") -> "Distribution": ...

    def normalised(self, outputs: "Tensor") -> "Tensor":
        """Outputs for the same distribution, in the form that `mixture` takes."""
        return outputs

    @abstractmethod
    def mixture(self, log_weights: "Tensor", outputs: "Tensor") -> "Tensor":
        """(B, M) and normalised (B, M, size) → the outputs of their mixture."""

    def loss(self, outputs: "Tensor", actions: "Tensor") -> "Tensor":
        """The mean negative log-likelihood."""
        return -self.distribution(outputs).log_prob(actions).mean()

    @abstractmethod
    def scores(self, outputs: "Tensor", actions: "Tensor") -> dict[str, "Tensor"]:
        """How well the actions are predicted, as named scalars."""


def action_spec(space: spaces.Space) -> ActionSpec:
    """The spec that suits a Gymnasium action space."""
    for kind in ACTION_SPACES:
        if kind.suits(space):
            return kind(space)
    nature = "continuous" if isinstance(space, spaces.Box) else "not a single choice"
    raise InputError(
        f"The action space {space} is {nature} and only Discrete actions are supported; "
        "wrap the environment in gymnasium.wrappers.DiscretizeAction or an ActionWrapper of your own."
    )


def stored_spec(content: Mapping[str, Any]) -> ActionSpec:
    """The inverse of `ActionSpec.to_json`. Without a `kind` the actions are discrete."""
    kind = ACTION_SPACES[content.get("kind", "discrete")]
    return kind(kind.space_from(content))
