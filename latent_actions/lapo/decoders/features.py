"""What decoders see of a transition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.base import FeatureLayout, LatentActionModel
from latent_actions.lapo.policies.base import Policy
from latent_actions.nn.frames import Frames
from latent_actions.nn.inputs import VectorInputs, squashed
from latent_actions.training import in_batches

TRANSITION, OBSERVATIONS = "transition", "observations"
STILL = 1e-4


class Transitions(nn.Module):
    """State vectors as they are: the state and its change, standardised. They have no codes.

    Last comes each change's order of magnitude, which tells being at rest from pushing in vain against something.
    """

    latent_size, repeats_observations = 1, True
    usual_change: Tensor

    def __init__(self, model: LatentActionModel) -> None:
        super().__init__()
        self.preprocessing, self.future = replace(model.preprocessing, history=model.history), model.settings.future
        self.inputs, width = (
            VectorInputs(self.preprocessing, model.history + self.future),
            model.preprocessing.frame_shape[0],
        )
        self.register_buffer("usual_change", torch.ones(width))
        self.layout = FeatureLayout((1,) * (self.inputs.size + width), model.history * width, self.future * width)

    def fit(self, videos: Trajectories, rng: np.random.Generator) -> None:
        self.inputs.fit(window := self._frames(videos).typical(rng))
        self.usual_change.copy_(window.diff(dim=1).abs().mean((0, 1)) + 1e-12)

    def features_and_latents(self, data: Trajectories, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        frames = self._frames(data)
        features = in_batches(lambda batch: self._features(frames[batch]), rows, frames.batch_size)
        return features, torch.ones_like(features[:, :1])

    def _features(self, window: Tensor) -> Tensor:
        now = self.preprocessing.history
        moved = (window[:, now] - window[:, now - 1]).abs() / self.usual_change
        return torch.cat([squashed(self.inputs(window)), (moved + STILL).log10() / 2], 1)

    def _frames(self, data: Trajectories) -> Frames:
        return Frames(data, self.preprocessing, self.inputs.standardise.mean.device, self.future)


@dataclass(frozen=True)
class PolicyFeatures:
    """For σ(x, â): the latent policy's features of the state, beside the latent action."""

    model: LatentActionModel
    policy: Policy

    @property
    def latent_size(self) -> int:
        return self.model.latent_size

    def features_and_latents(self, data: Trajectories, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        states = Frames(data, self.policy.preprocessing, self.model.device)
        features = in_batches(lambda batch: self.policy.trunk(states.past(batch)), rows, states.batch_size)
        return features, self.model.inferred(data, lambda found: found.latent, rows, features=False)


Source = LatentActionModel | Transitions | PolicyFeatures | Preprocessing
"""Where a decoder's inputs come from. One that reads the observations themselves has only their preprocessing."""


def sources_of(models: Sequence[LatentActionModel], seen: Preprocessing) -> dict[str, Source]:
    """By their stored names. Images and categories have too many numbers to be `Transitions`."""
    sources: dict[str, Source] = {DYNAMICS.name_of(type(model)): model for model in models}
    plain = seen.image_size is None and not seen.symbolic
    if models and plain and models[0].layout is None and not models[0].repeats_observations:
        sources[TRANSITION] = Transitions(models[0]).to(models[0].device)
    return sources | {OBSERVATIONS: seen}


class Features:
    """Each source's features and latents for one dataset. A row is computed once, when it is first asked for."""

    def __init__(self, data: Trajectories, sources: Mapping[str, Source]) -> None:
        self.data, self.sources = data, sources
        self._done = {name: np.zeros(len(data), bool) for name in sources}
        self._found: dict[str, list[Tensor]] = {}

    def is_empty(self, source: str) -> bool:
        """Whether most of its rows are yet to be computed."""
        return bool(self._done[source].mean() < 0.5)

    def keep(self, source: str, features: Tensor, latents: Tensor) -> None:
        """Those of every row, which were found in some other pass."""
        self._found[source], self._done[source][:] = [features, latents], True

    def __call__(self, source: str, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        if len(missing := np.unique(rows[~self._done[source][rows]])):
            origin = self.sources[source]
            assert not isinstance(origin, Preprocessing)
            found = origin.features_and_latents(self.data, missing)
            if source not in self._found:
                self._found[source] = [part.new_empty(len(self.data), part.shape[1]) for part in found]
            for kept, part in zip(self._found[source], found, strict=True):
                kept[missing] = part
            self._done[source][missing] = True
        features, latents = self._found[source]
        return features[rows], latents[rows]
