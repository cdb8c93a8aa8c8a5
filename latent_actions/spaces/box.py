"""Continuous actions."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from latent_actions.errors import InputError
from latent_actions.spaces.base import ActionSpec
from latent_actions.spaces.columns import as_actions, as_rows

if TYPE_CHECKING:
    from torch import Tensor

    from latent_actions.spaces.clipped_mixture import ClippedMixture

COMPONENTS = 4
"""Stored weights depend on it."""
TOLERANCE = 1e-3
"""How far beyond a bound, in half ranges, rounding may have put an action."""
ESTIMATE_SCALE = 0.1
FEWEST_TO_DOUBT = 32
RESCALE = "scale them back, or wrap the environment in RescaleAction(env, -1, 1)"


class BoxActions(ActionSpec):
    """Stored as (D,) floats in the environment's own units. The outputs are those of a `ClippedMixture`.

    The `vectors` run from -1 to 1.
    """

    continuous, score_name = True, "R²"

    def __init__(self, space: Any) -> None:
        super().__init__(space)
        if space.dtype.kind != "f":
            raise InputError(f"The action space {space} holds whole numbers; make it a MultiDiscrete one.")
        if not space.is_bounded():
            raise InputError(
                f"The action space {space} has no bounds, which a policy needs; give it finite ones. The ClipAction "
                "wrapper removes them, and is not needed."
            )
        self.low, self.high = (bound.astype(np.float32).ravel() for bound in (space.low, space.high))
        self.centre, self.half_range = (self.high + self.low) / 2, np.maximum((self.high - self.low) / 2, 1e-12)

    @classmethod
    def suits(cls, space: spaces.Space) -> bool:
        return isinstance(space, spaces.Box)

    def parameters(self) -> dict[str, Any]:
        return {"low": self.space.low.tolist(), "high": self.space.high.tolist(), "dtype": self.space.dtype.name}

    @staticmethod
    def space_from(parameters: Mapping[str, Any]) -> spaces.Space:
        low, high = (np.array(parameters[bound], parameters["dtype"]) for bound in ("low", "high"))
        return spaces.Box(low, high, dtype=low.dtype.type)

    @property
    def size(self) -> int:
        return COMPONENTS * (1 + 2 * self.vector_size)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def vector_size(self) -> int:
        return len(self.low)

    @property
    def stored_space(self) -> spaces.Space:
        return spaces.Box(self.low, self.high)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        shaped = actions.reshape(actions.shape[:-1] + self.space.shape).astype(self.space.dtype)
        return shaped.clip(self.space.low, self.space.high)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        return actions.reshape(*actions.shape[: actions.ndim - len(self.space.shape)], -1).astype(np.float32)

    def stored(self, values: Any) -> tuple[np.ndarray, np.ndarray]:
        rows = as_rows(values).astype(np.float32)
        actions, known = as_actions(rows, np.ones(len(rows), bool))
        self.require_within(actions[known])
        return actions, known

    def require_within(self, actions: np.ndarray) -> None:
        self.require_shape(actions)
        if not (beyond := (np.abs(actions - self.centre) > (1 + TOLERANCE) * self.half_range).any(0)).any():
            return
        part, values = beyond.argmax(), actions[:, beyond.argmax()]
        cure = "clip them if the environment did, or give this environment's actions"
        if np.abs(actions).max() <= 1 + TOLERANCE:
            cure = f"they look normalised to ±1, so {RESCALE}"
        raise InputError(
            f"Part {part} of the data's actions runs from {values.min():g} to {values.max():g}, outside its bounds of "
            f"{self.low[part]:g} and {self.high[part]:g}; {cure}."
        )

    def doubt(self, actions: np.ndarray) -> str | None:
        """A demonstrator seldom presses on limits that it does not have."""
        wider = (self.low < -1 - TOLERANCE) | (self.high > 1 + TOLERANCE)
        if len(actions) < FEWEST_TO_DOUBT or not wider.any() or np.abs(actions).max() > 1 + TOLERANCE:
            return None
        if (np.abs(actions[:, wider]) > 0.9).sum() < 2:
            return None
        return f"The labels reach ±1 and never pass it, though the space is {self.space}; if normalised, {RESCALE}."

    def random(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.uniform(self.low, self.high, (count, *self.shape)).astype(np.float32)

    def perturbed(self, actions: np.ndarray, scale: float, rng: np.random.Generator) -> np.ndarray:
        """Gaussian noise whose deviation is `scale` half ranges, clipped to the bounds."""
        noisy = actions + scale * self.half_range * rng.normal(size=actions.shape)
        return noisy.clip(self.low, self.high).astype(np.float32)

    def score(self, guesses: np.ndarray, actions: np.ndarray) -> float:
        """R², with each part in units of its range."""
        errors, spread = ((actions - other) / self.half_range for other in (guesses, actions.mean(0)))
        return float(1 - np.square(errors).sum() / max(np.square(spread).sum(), 1e-12))

    def vectors(self, actions: "Tensor") -> "Tensor":
        return (actions - actions.new_tensor(self.centre)) / actions.new_tensor(self.half_range)

    def regression_loss(self, estimates: "Tensor", actions: "Tensor") -> "Tensor":
        """To go beyond a bound that the action is on is no error."""
        targets = self.vectors(actions)
        beyond = (targets.abs() > 1 - TOLERANCE) & ((estimates - targets) * targets > 0)
        return super().regression_loss(estimates.where(~beyond, targets), actions)

    def nearest(self, vectors: "Tensor") -> "Tensor":
        return vectors.new_tensor(self.centre) + vectors.new_tensor(self.half_range) * vectors.clamp(-1, 1)

    def outputs_near(self, vectors: "Tensor") -> "Tensor":
        from latent_actions.spaces.clipped_mixture import ClippedMixture

        return ClippedMixture.outputs_for(vectors, ESTIMATE_SCALE, COMPONENTS)

    def distribution(self, outputs: "Tensor") -> "ClippedMixture":
        from latent_actions.spaces.clipped_mixture import ClippedMixture

        components = outputs.unflatten(-1, (COMPONENTS, -1))
        return ClippedMixture(components, outputs.new_tensor(self.centre), outputs.new_tensor(self.half_range))

    def normalised(self, outputs: "Tensor") -> "Tensor":
        import torch

        components = outputs.unflatten(-1, (COMPONENTS, -1))
        return torch.cat([components[..., :1].log_softmax(-2), components[..., 1:]], -1).flatten(-2)

    def mixture(self, log_weights: "Tensor", outputs: "Tensor") -> "Tensor":
        """It keeps the heaviest components."""
        components = outputs.unflatten(-1, (COMPONENTS, -1)).clone()
        components[..., 0] += log_weights[..., None]
        components = components.flatten(1, 2)
        heaviest = components[..., 0].topk(COMPONENTS).indices
        return self.normalised(components.take_along_dim(heaviest[..., None], 1).flatten(1))

    def loss(self, outputs: "Tensor", actions: "Tensor") -> "Tensor":
        return self.distribution(outputs).cloning_loss(actions).mean()

    def scores(self, outputs: "Tensor", actions: "Tensor") -> dict[str, "Tensor"]:
        return {}
