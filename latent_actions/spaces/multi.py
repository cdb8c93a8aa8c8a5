"""Several choices at once."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from latent_actions.errors import InputError
from latent_actions.spaces.base import ActionSpec
from latent_actions.spaces.columns import UNKNOWN_ACTION, as_actions, as_rows

if TYPE_CHECKING:
    from torch import Tensor
    from torch.distributions import Distribution

NEVER = -1e9
"""The logit of an option that a choice does not have. Finite, so that 0 · log 0 is 0."""


class MultiDiscreteActions(ActionSpec):
    """Stored as (D,) indices from zero. The outputs are each choice's logits, end to end, as in Stable-Baselines3."""

    @classmethod
    def suits(cls, space: spaces.Space) -> bool:
        return isinstance(space, spaces.MultiDiscrete)

    def parameters(self) -> dict[str, Any]:
        return {"nvec": self.space.nvec.tolist(), "start": self.space.start.tolist()}

    @staticmethod
    def space_from(parameters: Mapping[str, Any]) -> spaces.Space:
        return spaces.MultiDiscrete(parameters["nvec"], start=parameters["start"])

    @property
    def counts(self) -> list[int]:
        """How many options each choice has."""
        return self.space.nvec.ravel().tolist()

    @property
    def size(self) -> int:
        return sum(self.counts)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.counts),)

    @property
    def stored_space(self) -> spaces.Space:
        return spaces.MultiDiscrete(self.counts)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        shaped = actions.reshape(*actions.shape[:-1], *self.space.shape)
        return (shaped + getattr(self.space, "start", 0)).astype(self.space.dtype)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        from_zero = np.asarray(actions - getattr(self.space, "start", 0), np.int64)
        return from_zero.reshape(*actions.shape[: actions.ndim - len(self.space.shape)], -1)

    def stored(self, values: Any) -> tuple[np.ndarray, np.ndarray]:
        rows = as_rows(values)
        self.require_shape(rows)
        whole = np.where(np.isnan(rows), UNKNOWN_ACTION, rows)
        self._require_whole(whole % 1 == 0)
        actions, known = as_actions(whole.astype(np.int64), np.ones(len(rows), bool))
        self.require_within(actions[known])
        return actions, known

    def require_within(self, actions: np.ndarray) -> None:
        self.require_shape(actions)
        self._require_whole(np.asarray(actions.dtype.kind != "f"))
        if (beyond := actions.max(0, initial=0) >= self.counts).any():
            part = beyond.argmax()
            raise InputError(
                f"Part {part} of an action in the data is {actions[:, part].max()}, and {self.space} has only "
                f"{self.counts[part]} options there; give zero-based indices into this environment's action space."
            )

    def _require_whole(self, whole: np.ndarray) -> None:
        if not whole.all():
            raise InputError(f"The data's actions are not integers, and {self.space} takes nothing else; convert them.")

    def random(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.integers(self.counts, size=(count, *self.shape))

    def unseen(self, actions: np.ndarray) -> list[Any]:
        return [
            f"{option} in part {part}"
            for part, count in enumerate(self.counts)
            for option in np.setdiff1d(np.arange(count), actions[:, part])
        ]

    def vectors(self, actions: "Tensor") -> "Tensor":
        import torch

        one_hots = map(torch.nn.functional.one_hot, actions.unbind(-1), self.counts)
        return torch.cat(list(one_hots), -1).float()

    def distribution(self, outputs: "Tensor") -> "Distribution":
        import torch
        from torch.distributions import Categorical, Independent
        from torch.nn.functional import pad

        parts = [pad(part, (0, max(self.counts) - part.shape[-1]), value=NEVER) for part in self._parts(outputs)]
        return Independent(Categorical(logits=torch.stack(parts, -2), validate_args=False), 1, validate_args=False)

    def normalised(self, outputs: "Tensor") -> "Tensor":
        import torch

        return torch.cat([part.log_softmax(-1) for part in self._parts(outputs)], -1)

    def _parts(self, outputs: "Tensor") -> tuple["Tensor", ...]:
        return outputs.split(self.counts, -1)

    def mixture(self, log_weights: "Tensor", outputs: "Tensor") -> "Tensor":
        """It keeps each choice's marginal."""
        return (log_weights[..., None] + outputs).logsumexp(1)

    def scores(self, outputs: "Tensor", actions: "Tensor") -> dict[str, "Tensor"]:
        return {"accuracy": (self.distribution(outputs).mode == actions).all(1).float().mean()}


class MultiBinaryActions(MultiDiscreteActions):
    """Buttons: choices with two options each."""

    @classmethod
    def suits(cls, space: spaces.Space) -> bool:
        return isinstance(space, spaces.MultiBinary)

    def parameters(self) -> dict[str, Any]:
        return {"n": np.asarray(self.space.n).tolist()}

    @staticmethod
    def space_from(parameters: Mapping[str, Any]) -> spaces.Space:
        return spaces.MultiBinary(parameters["n"])

    @property
    def counts(self) -> list[int]:
        return [2] * int(np.prod(self.space.shape))

    @property
    def stored_space(self) -> spaces.Space:
        return spaces.MultiBinary(len(self.counts))
