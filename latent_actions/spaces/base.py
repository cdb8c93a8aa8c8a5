"""The interface of an action space. The data and the environments use it too, so torch is imported only on use."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import spaces

from latent_actions.errors import InputError
from latent_actions.registry import Registry
from latent_actions.spaces.columns import as_actions

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributions import Distribution

ACTION_SPACES: Registry[type["ActionSpec"]] = Registry(
    "action space",
    {
        "discrete": "latent_actions.spaces.discrete:DiscreteActions",
        "box": "latent_actions.spaces.box:BoxActions",
        "multi-discrete": "latent_actions.spaces.multi:MultiDiscreteActions",
        "multi-binary": "latent_actions.spaces.multi:MultiBinaryActions",
    },
)


class ActionSpec(ABC):
    """How the actions of one Gymnasium `space` are stored, drawn, predicted and scored.

    Actions are in their stored form, with one row for each, everywhere but in the environment. `outputs` are the
    (B, `size`) parameters of a distribution over them, as a network gives them. Their `vectors` are what a model
    regresses or takes as an input. The defaults suit an action that is stored as one index.
    """

    registry: ClassVar = ACTION_SPACES
    continuous: ClassVar[bool] = False
    """Whether actions can be near each other, so that noise has a scale."""
    score_name: ClassVar[str] = "accuracy"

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
    def shape(self) -> tuple[int, ...]:
        """Of one stored action."""
        return ()

    @property
    def categorical(self) -> bool:
        """Whether an action is one index below `size`, so that a table of codes can stand for the actions."""
        return self.shape == ()

    @property
    @abstractmethod
    def stored_space(self) -> spaces.Space:
        """The space of the stored form, which is flat and counts from zero."""

    @abstractmethod
    def to_env(self, actions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def from_env(self, actions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def require_within(self, actions: np.ndarray) -> None:
        """Refuse known actions, of which there may be none, that the space does not hold."""

    def require_shape(self, actions: np.ndarray) -> None:
        if actions.shape[1:] != self.shape:
            found, wanted = (
                f"a vector of {shape[0]}" if shape else "one whole number" for shape in (actions.shape[1:], self.shape)
            )
            raise InputError(
                f"Each action in the data is {found}, and {self.space} takes {wanted}; give this environment's "
                "actions, or read the data with its action space."
            )

    def stored(self, values: Any) -> tuple[np.ndarray, np.ndarray]:
        """A recording's actions in their stored form, and which of them are known."""
        actions, known = as_actions(values)
        self.require_within(actions[known])
        return actions, known

    @abstractmethod
    def random(self, rng: np.random.Generator, count: int) -> np.ndarray: ...

    def covering(self, rng: np.random.Generator) -> np.ndarray:
        """A few random actions that together try all that the space offers."""
        return self.random(rng, self.size)

    def perturbed(self, actions: np.ndarray, scale: float, rng: np.random.Generator) -> np.ndarray:
        """These actions with noise. Unless they are `continuous`, `scale` is the chance of a random one."""
        replaced = (rng.random(len(actions)) < scale).reshape(-1, *[1] * len(self.shape))
        return np.where(replaced, self.random(rng, len(actions)), actions)

    def unseen(self, actions: np.ndarray) -> list[Any]:
        """The actions, if they can be listed, that these never show."""
        return []

    def doubt(self, actions: np.ndarray) -> str | None:
        """A warning about these labels, if they deserve one."""
        if not (missing := self.unseen(actions)):
            return None
        return (
            f"The labels never show action {', '.join(map(str, missing))}; it keeps a small probability, "
            "so fine-tuning can still find it, but more labels would be better."
        )

    def score(self, guesses: np.ndarray, actions: np.ndarray) -> float:
        """How near the `guesses` are to the true `actions`: 1 at best."""
        return float((guesses == actions).reshape(len(actions), -1).all(1).mean())

    @property
    def vector_size(self) -> int:
        return self.size

    def vectors(self, actions: "Tensor") -> "Tensor":
        """(B, `vector_size`) numbers of order one."""
        from torch.nn.functional import one_hot

        return one_hot(actions, self.size).float()

    def regression_loss(self, estimates: "Tensor", actions: "Tensor") -> "Tensor":
        """Of estimates of `vectors`. It is robust, as a collision or a dead zone can hide the action altogether."""
        from torch.nn.functional import smooth_l1_loss

        return smooth_l1_loss(estimates, self.vectors(actions), beta=0.1)

    def outputs_near(self, vectors: "Tensor") -> "Tensor":
        """Normalised outputs for estimates of `vectors`."""
        return self.normalised(vectors.clamp(min=1e-6).log())

    def nearest(self, vectors: "Tensor") -> "Tensor":
        """The actions that estimates of `vectors` stand for."""
        return self.distribution(self.outputs_near(vectors)).mode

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
    raise InputError(
        f"The action space {space} is not supported; give a Discrete, Box, MultiDiscrete or MultiBinary one, with an "
        "ActionWrapper of your own if need be."
    )


def least_space(actions: np.ndarray) -> spaces.Space:
    """The smallest space that holds these stored actions."""
    if actions.ndim == 1:
        return spaces.Discrete(int(actions.max()) + 1)
    if actions.dtype.kind != "f":
        return spaces.MultiDiscrete(actions.max(0) + 1)
    return spaces.Box(actions.min(0), actions.max(0))


def stored_spec(content: Mapping[str, Any]) -> ActionSpec:
    """The inverse of `ActionSpec.to_json`. Without a `kind` the actions are discrete."""
    kind = ACTION_SPACES[content.get("kind", "discrete")]
    return kind(kind.space_from(content))
