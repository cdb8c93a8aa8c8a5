"""The ways to read an action from a transition."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from latent_actions.lapo import objectives
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.classifier import ClassifierDecoder
from latent_actions.lapo.decoders.gaussian_process import GroupedProcess
from latent_actions.lapo.decoders.table import TableDecoder
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.labelling.views import TRANSITION, Source, Views
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.inverse import fit_inverse, inverse_outputs
from latent_actions.lapo.settings import Settings
from latent_actions.nn.layers import mlp
from latent_actions.spaces import ActionSpec
from latent_actions.training import Schedule, Trainer, in_batches, sample_rows

BATCH = 2048


@dataclass(frozen=True)
class Lesson:
    """What a candidate may learn from. `labelled` views the data of `labels`."""

    trainer: Trainer
    settings: Settings
    labels: Labels
    labelled: Views
    videos: Views

    def on(self, chosen: np.ndarray) -> "Lesson":
        return replace(self, labels=self.labels[chosen])


class Candidate(nn.Module, ABC):
    """It reads the features of one `source`. The constructor builds all that is stored, from its `sizes`."""

    kind: ClassVar[str]
    words: ClassVar[str]

    def __init__(self, source: str, view: Source, spec: ActionSpec, **sizes: Any) -> None:
        super().__init__()
        self.source, self.sizes = source, sizes

    @classmethod
    def title(cls, source: str) -> str:
        return cls.words.format(
            "the state and its change" if source == TRANSITION else f"the features of {source}", source
        )

    @classmethod
    def fitted(cls, source: str, lesson: Lesson) -> "Candidate":
        width = lesson.labelled(source, lesson.labels.rows[:1])[0].shape[1]
        with lesson.trainer.seeded(f"decoder/{cls.kind}/weights"):
            candidate = cls(source, lesson.labelled.sources[source], lesson.labels.spec, width=width)
        candidate.to(lesson.trainer.device).fit(lesson)
        return candidate.eval()

    def fit(self, lesson: Lesson) -> None:
        raise NotImplementedError

    @abstractmethod
    def probabilities(self, views: Views, rows: np.ndarray) -> Tensor:
        """(len(rows), actions)."""


class Decoding(Candidate):
    decoder: Decoder

    def fit(self, lesson: Lesson) -> None:
        self.decoder.fit(lesson.trainer, *lesson.labelled(self.source, lesson.labels.rows), lesson.labels.actions)

    def probabilities(self, views: Views, rows: np.ndarray) -> Tensor:
        features, latents = views(self.source, rows)
        return in_batches(
            lambda b: self.decoder(features[b], latents[b, None])[:, 0].exp(), np.arange(len(rows)), BATCH
        )


class Table(Decoding):
    kind, words = "table", "a table of the codes of {1}"

    def __init__(self, source: str, view: Source, spec: ActionSpec, **sizes: Any) -> None:
        super().__init__(source, view, spec, **sizes)
        self.decoder = TableDecoder(view.latent_size, 0, spec)


class Process(Decoding):
    kind, words = "process", "a Gaussian process on {0}"

    def __init__(self, source: str, view: Source, spec: ActionSpec, **sizes: Any) -> None:
        super().__init__(source, view, spec, **sizes)
        self.decoder = GroupedProcess(
            view.latent_size, view.layout.groups if view.layout else [1] * sizes["width"], spec
        )


class Classifier(Decoding):
    kind, words = "classifier", "a sparse perceptron on {0}"

    def __init__(self, source: str, view: Source, spec: ActionSpec, **sizes: Any) -> None:
        super().__init__(source, view, spec, **sizes)
        self.decoder = ClassifierDecoder(view.latent_size, sizes["width"], spec)


class Joint(Candidate):
    """Stage 1 with the actions for codes: q is fitted to the labels, and to Problem (1) on the recordings."""

    kind, words = "joint", "Problem (1) and the labels together, on {0}"
    WIDTH, UNLABELLED, MOST_STEPS, SPARSITY = 64, 4000, 2500, 2.0

    def __init__(self, source: str, view: Source, spec: ActionSpec, **sizes: Any) -> None:
        super().__init__(source, view, spec, **sizes)
        assert view.layout is not None
        self.context, self.outcome = view.layout.context, view.layout.outcome
        # A group has a variance of about 1, and a network learns best if each of its inputs has.
        self.gain = (sizes["width"] / len(view.layout.groups)) ** 0.25
        self.inverse = mlp(sizes["width"], self.WIDTH, spec.size)
        self.dynamics = mlp(self.context, self.WIDTH, (1 + spec.size) * self.outcome)

    def fit(self, lesson: Lesson) -> None:
        labels, trainer = lesson.labels, lesson.trainer
        known = self.gain * lesson.labelled(self.source, labels.rows)[0]
        rows = sample_rows(np.arange(len(lesson.videos.data)), self.UNLABELLED, trainer.rng("decoder/joint"))
        others = self.gain * lesson.videos(self.source, rows)[0]

        def loss(batch: np.ndarray) -> dict[str, Tensor]:
            chosen = batch % len(known)
            features = torch.cat([known[chosen], others[batch % len(others)]])
            supervised, logits = self.inverse(features).chunk(2)
            changes = self.dynamics(features[:, : self.context]).unflatten(1, (-1, self.outcome))
            outcome = features[:, self.context : self.context + self.outcome]
            errors = (objectives.squared_error(changes[:, :1] + changes[:, 1:], outcome) + 0.01).log()
            posterior = torch.cat([F.one_hot(labels.actions[chosen], logits.shape[1]), logits.softmax(1)])
            problem = objectives.problem_1((posterior * errors).sum(1).mean(), logits, lesson.settings.beta).mean()
            lasso = torch.linalg.vector_norm(self.inverse[0].weight, dim=0).mean() * self.gain**-4 * features.shape[1]
            decoding = F.cross_entropy(supervised, labels.actions[chosen], label_smoothing=0.02)
            return {"loss": decoding + problem / 2 + self.SPARSITY * lasso / len(known), "decoding": decoding}

        schedule = Schedule(min(self.MOST_STEPS, 500 + len(known) // 8), 64, 1e-2, weight_decay=0.1)
        trainer.fit("decoder/joint", self, loss, np.arange(8 * max(len(known), len(others))), schedule)

    def probabilities(self, views: Views, rows: np.ndarray) -> Tensor:
        with torch.no_grad():
            return self.inverse(self.gain * views(self.source, rows)[0]).softmax(1)


class Inverse(Candidate):
    """The `idm` baseline's own network. It takes only the preprocessing from its `source`."""

    kind, words = "inverse", "the plain inverse dynamics model"

    def __init__(self, source: str, view: Source, spec: ActionSpec, **sizes: Any) -> None:
        super().__init__(source, view, spec, **sizes)
        seen = replace(view.preprocessing, history=sizes["history"])
        self.network = Policy(seen, spec.size, sizes["network"], sizes["width"], sizes["future"])

    @classmethod
    def fitted(cls, source: str, lesson: Lesson) -> Candidate:
        view, settings = lesson.labelled.sources[source], replace(lesson.settings, network="auto")
        made = fit_inverse(lesson.trainer, "decoder/inverse model", lesson.labels, view.preprocessing, settings)
        sizes = {"history": made.preprocessing.history, "network": made.network, "width": made.width}
        with torch.random.fork_rng([]):
            candidate = cls(source, view, lesson.labels.spec, **sizes, future=made.future)
        candidate.network = made
        return candidate

    def probabilities(self, views: Views, rows: np.ndarray) -> Tensor:
        return inverse_outputs(self.network, views.data, rows).softmax(1)


KINDS: dict[str, type[Candidate]] = {kind.kind: kind for kind in (Table, Process, Classifier, Joint, Inverse)}
