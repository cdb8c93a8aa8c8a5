"""What every stage 1 model offers: an inverse dynamics model q(â | x, x′) and a forward dynamics model g(x, â)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.lapo import objectives
from latent_actions.lapo.demonstrations import Demonstrations, Labels, LatentVectors, Outputs, one_of
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.units import units_for
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Schedule, Trainer, doubles, in_batches

RARE = 0.005
"""A code with a smaller share of the transitions is not worth keeping."""
UNUSED = -1e4
"""The logit of a code that is out of use. Finite, so that 0 · log 0 is 0."""


@dataclass(frozen=True)
class Inference:
    """What the inverse dynamics model makes of B transitions.

    Attributes:
        codes: (B,) integers.
        latent: (B, L) what stage 2 clones and stage 3 decodes: one-hot, or the vector before any quantising.
        features: (B, d) continuous.
        logits: (B, L) of q, for a categorical latent.
    """

    codes: Tensor
    latent: Tensor
    features: Tensor
    logits: Tensor | None = None

    @property
    def confidence(self) -> Tensor:
        """(B,) the probability of the most likely code."""
        return torch.ones_like(self.latent[:, 0]) if self.logits is None else self.logits.softmax(1).amax(1)

    @classmethod
    def categorical(cls, logits: Tensor, features: Tensor) -> "Inference":
        codes = logits.argmax(1)
        return cls(codes, F.one_hot(codes, logits.shape[1]).float(), features, logits)


@dataclass(frozen=True)
class FeatureLayout:
    """How a model's features are arranged.

    Attributes:
        groups: The sizes of the runs of features that are on one scale, and that a decoder should weigh together.
        context, outcome: The first so many are known before the action, and the next so many show its own step.
    """

    groups: tuple[int, ...]
    context: int
    outcome: int


def padded(values: Tensor, size: int, fill: float) -> Tensor:
    """(B, K, ...) → (B, size, ...): room for the codes that are out of use."""
    return torch.cat([values, values.new_full((len(values), size - values.shape[1], *values.shape[2:]), fill)], 1)


class LatentActionModel(nn.Module, ABC):
    """Subclass it with `infer` and `step`, and it is trained on Problem (1). All else has a default.

    A `window` is (B, history + future, *frame_shape), and `past` is its history alone. The constructor must build
    every parameter and buffer at its final size, since loading calls it and then fills them.

    Attributes:
        latent_size: L, the number of codes or the length of a vector latent.
        units: Those of `step`'s result, which has `units.size` entries.
    """

    registry: ClassVar = DYNAMICS
    categorical: ClassVar[bool] = True
    uses_labels: ClassVar[bool] = False
    """Whether `fit` is to be given four fifths of any labels that there are."""
    backbone: ClassVar[str | None] = None
    """The policy network that it suggests."""
    needs: ClassVar[str] = "other observations or settings"
    """What `suits` asks for, in words."""
    least_history: ClassVar[int] = 1
    """The model sees this many frames up to the current one, even where `history` is less."""
    most_restarts: ClassVar[int | None] = None
    searches: ClassVar[bool] = False
    """Whether `fit` is a search that discards the present weights. A finished model then goes on by `finish`."""
    clusters: ClassVar[bool] = False
    """Whether its codes are clusters, of which an action may have several, and which `step` only illustrates."""
    layout: FeatureLayout | None = None
    vector_schedule: ClassVar[Schedule] = Schedule(2400, 128, 3e-3)
    image_schedule: ClassVar[Schedule] = Schedule(1500, 16, 3e-3)

    def __init__(self, preprocessing: Preprocessing, settings: Settings) -> None:
        super().__init__()
        self.preprocessing, self.settings = preprocessing, settings
        self.history, self.schedule = self._seen(preprocessing).history, self.schedule_for(preprocessing, settings)
        self.latent_size = self.latent_size_for(settings)
        self.units = units_for(self._seen(preprocessing), settings.future)

    @property
    def margin(self) -> float:
        """How many times as much error as another model it must remove to be ranked before that."""
        return 1.0

    @property
    def repeats_observations(self) -> bool:
        """Whether its features are just the state vectors of the transition."""
        return False

    @property
    def fits_features_to_labels(self) -> bool:
        """If so, decoders are scored only on the fifth of the labels that it was not given."""
        return self.uses_labels and not self.repeats_observations

    @abstractmethod
    def infer(self, window: Tensor) -> Inference:
        """The inverse dynamics model."""

    @abstractmethod
    def step(self, past: Tensor, latents: Tensor) -> Tensor:
        """The forward dynamics model: the change that each of M latents would cause. (B, M, L) → (B, M, units.size)."""

    @classmethod
    def suits(cls, preprocessing: Preprocessing, settings: Settings) -> bool:
        return True

    @classmethod
    def latent_size_for(cls, settings: Settings) -> int:
        return settings.n_codes if cls.categorical else settings.latent_size

    @classmethod
    def schedule_for(cls, preprocessing: Preprocessing, settings: Settings) -> Schedule:
        usual = cls.vector_schedule if preprocessing.image_size is None else cls.image_schedule
        return replace(usual, steps=settings.action_steps or usual.steps)

    def fit(self, trainer: Trainer, name: str, frames: Frames, restart: int, labels: Labels | None = None) -> None:
        """Train one restart from scratch, far enough to be compared with the others."""
        self.fit_statistics(frames.typical(trainer.rng(name)))
        self.minimise_objective(trainer, f"{name}/objective", frames, self.schedule)

    def fit_statistics(self, window: Tensor) -> None:
        """Take the scales of the inputs and outputs from typical windows."""
        self.units.fit(window)

    def finish(self, trainer: Trainer, name: str, frames: Frames) -> None:
        """The training that only the best restart gets."""

    def go_on(self, trainer: Trainer, name: str, frames: Frames, labels: Labels | None = None) -> None:
        """Train a finished model further, on more recordings."""
        if not self.searches:
            self.fit(trainer, name, frames, 0, labels)
        self.finish(trainer, name, frames)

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

    def windows(self, data: Trajectories) -> Frames:
        return self.frames(data, self.preprocessing, self.device, self.settings.future)

    def imagine(self, past: Tensor, latent: Tensor) -> Tensor:
        """(B, future, *frame_shape) the frames to which one (B, L) latent leads."""
        return self.units.future(past, self.step(past, latent[:, None])[:, 0])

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
        """A `part` of what the inverse dynamics model makes of these `rows` of `data`, or of all of them."""
        frames = self.windows(data)
        rows = frames.rows if rows is None else rows
        return in_batches(lambda batch: part(self.read(frames, batch, features=features)), rows, frames.batch_size)

    def features_and_latents(self, data: Trajectories, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        both = self.inferred(data, lambda found: torch.cat([found.features, found.latent], 1), rows)
        return both[:, : -self.latent_size], both[:, -self.latent_size :]

    def relabel(
        self,
        videos: Trajectories,
        states: Frames,
        action: Callable[[Inference], Tensor],
        outputs: Outputs,
        *,
        features: bool = True,
    ) -> Demonstrations:
        """The `states` of `videos`, each with the `action` that its transition shows.

        A model may return a subclass, which holds what it saw on the way for the backbone that it suggests.
        """
        return Demonstrations(states, states.rows, self.inferred(videos, action, features=features), outputs)

    def latent_demonstrations(self, videos: Trajectories, states: Frames) -> Demonstrations:
        """What stage 2 clones: the most likely codes, or the latent vectors."""
        if self.categorical:
            return self.relabel(videos, states, lambda found: found.codes, one_of(self.latent_size), features=False)
        return self.relabel(videos, states, lambda found: found.latent, LatentVectors(self.latent_size), features=False)

    def codes_and_latents(self, frames: Frames, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Both in one pass. Doubles hold a quantised latent's large codes exactly."""

        def both(batch: np.ndarray) -> Tensor:
            found = self.read(frames, batch, features=False)
            return torch.column_stack([doubles(found.codes), doubles(found.latent)])

        joined = in_batches(both, rows, frames.batch_size)
        return joined[:, 0].long().to(frames.device), joined[:, 1:].float().to(frames.device)

    def outcomes(self, window: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        """What a diagnosis compares: the (B, n) observed outcome, and the (B, M, n) expected of (B, M, L) latents."""
        past = window[:, : self.history]
        return self.units.change(window), torch.cat([self.step(past, one) for one in latents.split(1, 1)], 1)

    def errors(self, window: Tensor) -> Tensor:
        """(B, K) the squared error of every code of a categorical latent."""
        every = torch.eye(self.latent_size, device=window.device).expand(len(window), -1, -1)
        return objectives.squared_error(self.step(window[:, : self.history], every), self.units.change(window))

    def error(self, window: Tensor, latent: Tensor) -> Tensor:
        """(B,) the squared error of one (B, L) latent for each transition."""
        predictions = self.step(window[:, : self.history], latent[:, None])
        return objectives.squared_error(predictions, self.units.change(window))[:, 0]

    def objective(self, window: Tensor) -> dict[str, Tensor]:
        """Problem (1) as "loss", and its parts, each (B,). A vector latent has the error alone."""
        found = self.infer(window)
        if (logits := found.logits) is None:
            return {"loss": self.error(window, found.latent)}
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
        self, trainer: Trainer, name: str, frames: Frames, schedule: Schedule, *, pretrained: nn.Module | None = None
    ) -> None:
        def loss(rows: np.ndarray) -> dict[str, Tensor]:
            window = frames[rows]
            return {key: term.mean() for key, term in self.objective(window).items()} | {"window": window}

        trainer.fit(name, self, loss, frames.training_rows, schedule, pretrained=pretrained)

    def agrees_with(self, other: "LatentActionModel", frames: Frames, rows: np.ndarray) -> bool:
        """Whether another restart is known to have found the same actions."""
        return False

    def validation_loss(self, frames: Frames, rows: np.ndarray) -> float:
        """What restarts are compared by; lower is better."""
        return in_batches(lambda batch: self.objective(frames[batch])["loss"], rows, frames.batch_size).mean().item()
