"""One choice among a few."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from latent_actions.errors import InputError
from latent_actions.spaces.base import ActionSpec
from latent_actions.spaces.columns import UNKNOWN_ACTION, as_rows

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributions import Categorical


class FromZero:
    """Takes one source's actions, a batch at a time, from the numbers of a space with a `start` to indices.

    A source that does not fit the space's own numbers is left as it is, since it may hold indices already.
    """

    def __init__(self) -> None:
        self._own: bool | None = None

    def __call__(self, values: Any, space: Any) -> Any:
        start = np.ravel(getattr(space, "start", 0))
        if not start.any() or (rows := as_rows(values)).shape[1] != len(start):
            return values
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        inside = ((rows >= start) & (rows < start + counts)).all(1)
        strange = ~inside & ~(np.isnan(rows) | (rows == UNKNOWN_ACTION)).all(1)
        if self._own is None and (inside | strange).any():
            self._own = not strange.any()
        if self._own and strange.any():
            raise InputError(f"An action is {rows[strange][0].squeeze()}, which {space} lacks; give its own numbers.")
        if not self._own:
            return values
        return np.where(inside[:, None], rows - start, UNKNOWN_ACTION).reshape(np.shape(values))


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
                f"give the actions of {self.space}."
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
