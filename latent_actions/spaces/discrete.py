"""One choice among a few."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from latent_actions.errors import InputError
from latent_actions.spaces.base import ActionSpec

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributions import Categorical


class DiscreteActions(ActionSpec):
    """Stored as indices from zero, whatever the space's `start`. The outputs are logits."""

    @classmethod
    def suits(cls, space: spaces.Space) -> bool:
        return isinstance(space, spaces.Discrete)

    def parameters(self) -> dict[str, Any]:
        return {"n": self.size, "start": int(self.space.start)}

    @staticmethod
    def space_from(parameters: Mapping[str, Any]) -> spaces.Space:
        return spaces.Discrete(parameters["n"], start=parameters["start"])

    @property
    def size(self) -> int:
        return int(self.space.n)

    @property
    def stored_space(self) -> spaces.Space:
        return spaces.Discrete(self.size)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        return actions + self.space.start

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        return actions - self.space.start

    def require_within(self, actions: np.ndarray) -> None:
        self.require_shape(actions)
        if actions.max(initial=0) >= self.size:
            raise InputError(
                f"The data has action {actions.max()} and there are only {self.size} actions; "
                "give zero-based indices into this environment's action space."
            )

    def random(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.integers(self.size, size=count)

    def covering(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self.size)

    def unseen(self, actions: np.ndarray) -> list[Any]:
        return np.setdiff1d(np.arange(self.size), actions).tolist()

    def distribution(self, outputs: "Tensor") -> "Categorical":
        from torch.distributions import Categorical

        return Categorical(logits=outputs, validate_args=False)

    def normalised(self, outputs: "Tensor") -> "Tensor":
        return outputs.log_softmax(-1)

    def mixture(self, log_weights: "Tensor", outputs: "Tensor") -> "Tensor":
        return (log_weights[..., None] + outputs).logsumexp(1)

    def loss(self, outputs: "Tensor", actions: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, actions)

    def scores(self, outputs: "Tensor", actions: "Tensor") -> dict[str, "Tensor"]:
        return {"accuracy": (outputs.argmax(1) == actions).float().mean()}
