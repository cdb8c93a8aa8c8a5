"""What every stage 1 model offers: an inverse model q(â | x, x′) and a forward model g(x, â)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Trajectories
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.lapo import objectives
from latent_actions.lapo.dynamics.units import units_for
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Schedule, Trainer
from latent_actions.training.trainer import in_batches

UNUSED = -1e4
"""The logit of a code that is out of use. Finite, so that 0 · log 0 is 0."""


@dataclass(frozen=True)
class Inference:
    """What the inverse model makes of B transitions.

    Attributes:
        codes: (B,) integers.
        latent: (B, L) what stage 2 clones and stage 3 decodes: one-hot, or the vector before any quantising.
        features: (B, d) continuous.
        logits: (B, L) of q, for a categorical latent.
        places: (B, 2) the player's pixel before the transition, from a model that follows one.
    """

    codes: Tensor
    latent: Tensor
    features: Tensor
    logits: Tensor | None = None
    places: Tensor | None = None

    @property
    def confidence(self) -> Tensor:
        """(B,) the probability of the most likely code."""
        return torch.ones_like(self.latent[:, 0]) if self.logits is None else self.logits.softmax(1).amax(1)

    @classmethod
    def categorical(cls, logits: Tensor, features: Tensor, places: Tensor | None = None) -> "Inference":
        codes = logits.argmax(1)
        return cls(codes, F.one_hot(codes, logits.shape[1]).float(), features, logits, places)


def padded(values: Tensor, size: int, fill: float) -> Tensor:
    """(B, K, ...) → (B, size, ...): room for the codes that are out of use."""
    return torch.cat([values, values.new_full((len(values), size - values.shape[1], *values.shape[2:]), fill)], 1)


class ActionModel(nn.Module, ABC):
    """A `window` is the history and then the future, as `Frames` serves it; `past` is the history alone."""

    least_history = 1
    """The model sees this many frames up to the current one even where the policy sees fewer."""

    def __init__(self, preprocessing: Preprocessing, settings: Settings) -> None:
        super().__init__()
        self.preprocessing, self.settings = preprocessing, settings
        self.history = self._seen(preprocessing).history
        self.latent_size = self._latent_size()
        self.units = units_for(self._seen(preprocessing), settings.future)

    @property
    def device(self) -> torch.device:
        return self.units.standardise.scale.device

    @classmethod
    def frames(cls, data: Trajectories, preprocessing: Preprocessing, device: torch.device, future: int) -> Frames:
        """The windows that this kind of model takes."""
        return Frames(data, cls._seen(preprocessing), device, future)

    @classmethod
    def _seen(cls, preprocessing: Preprocessing) -> Preprocessing:
        return replace(preprocessing, history=max(preprocessing.history, cls.least_history))

    def _latent_size(self) -> int:
        return self.settings.n_codes if self.settings.categorical else self.settings.latent_size

    @abstractmethod
    def learn(self, trainer: Trainer, name: str, frames: Frames, restart: int) -> None:
        """Train from scratch, far enough to be compared with the other restarts."""

    def finish(self, trainer: Trainer, name: str, frames: Frames) -> None:
        """The training that only the best restart gets."""

    @abstractmethod
    def infer(self, window: Tensor) -> Inference: ...

    @abstractmethod
    def predict(self, past: Tensor, latents: Tensor) -> Tensor:
        """The change that each of M latents would cause. (B, M, L) → (B, M, n), in `units`."""

    def windows(self, data: Trajectories) -> Frames:
        return self.frames(data, self.preprocessing, self.device, self.settings.future)

    def read(self, frames: Frames, rows: np.ndarray, *, features: bool = True) -> Inference:
        """`infer` on these rows. A model may save work by leaving `features` that are not wanted incomplete."""
        return self.infer(frames[rows])

    def inferred(
        self,
        data: Trajectories,
        part: Callable[[Inference], Tensor],
        rows: np.ndarray | None = None,
        *,
        features: bool = True,
    ) -> Tensor:
        """A `part` of what the inverse model makes of these `rows` of `data`, or of all of them."""
        frames = self.windows(data)
        rows = frames.rows if rows is None else rows
        return in_batches(lambda batch: part(self.read(frames, batch, features=features)), rows, frames.batch_size)

    def inferred_with_places(
        self, data: Trajectories, part: Callable[[Inference], Tensor], *, features: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        """`inferred` for all rows and, from the same pass, the player's places."""
        places = []

        def noting_places(found: Inference) -> Tensor:
            places.extend([] if found.places is None else [found.places])
            return part(found)

        return self.inferred(data, noting_places, features=features), torch.cat(places) if places else None

    def codes_and_latents(self, frames: Frames, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Both in one pass. Doubles hold a quantised latent's large codes exactly."""

        def both(batch: np.ndarray) -> Tensor:
            found = self.read(frames, batch, features=False)
            return torch.column_stack([found.codes.double(), found.latent.double()])

        joined = in_batches(both, rows, frames.batch_size)
        return joined[:, 0].long(), joined[:, 1:].float()

    def outcomes(self, window: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        """What a diagnosis compares: the (B, n) observed outcome, and the (B, M, n) expected of (B, M, L) latents."""
        past = window[:, : self.history]
        return self.units.change(window), torch.cat([self.predict(past, one) for one in latents.split(1, 1)], 1)

    def errors(self, window: Tensor) -> Tensor:
        """(B, K) the squared error of every code of a categorical latent."""
        every = torch.eye(self.latent_size, device=window.device).expand(len(window), -1, -1)
        return objectives.squared_error(self.predict(window[:, : self.history], every), self.units.change(window))

    def error(self, window: Tensor, latent: Tensor) -> Tensor:
        """(B,) the squared error of one (B, L) latent for each transition."""
        predictions = self.predict(window[:, : self.history], latent[:, None])
        return objectives.squared_error(predictions, self.units.change(window))[:, 0]

    def objective(self, window: Tensor) -> dict[str, Tensor]:
        """Problem (1) as "loss", and its parts, each (B,)."""
        logits = self.infer(window).logits
        assert logits is not None
        if self.training and self.settings.estimator == "gumbel":
            error = self.error(window, objectives.gumbel_sample(logits))
        else:
            error = objectives.expected_error(logits, self.errors(window))
        return {
            "loss": objectives.problem_1(error, logits, self.settings.beta),
            "error": error,
            "entropy": objectives.entropy(logits),
            "perplexity": objectives.perplexity(logits).expand(len(window)),
        }

    def minimise_objective(
        self, trainer: Trainer, name: str, frames: Frames, schedule: Schedule, *, gently: nn.Module | None = None
    ) -> None:
        def loss(rows: np.ndarray) -> dict[str, Tensor]:
            return {key: term.mean() for key, term in self.objective(frames[rows]).items()}

        trainer.fit(name, self, loss, frames.training_rows, schedule, pretrained=gently)

    def agrees_with(self, other: "ActionModel", frames: Frames, rows: np.ndarray) -> bool:
        """Whether another restart is known to have found the same actions."""
        return False

    def held_out_score(self, frames: Frames, rows: np.ndarray) -> float:
        """What restarts are compared by; lower is better."""
        return in_batches(lambda batch: self.objective(frames[batch])["loss"], rows, frames.batch_size).mean().item()
