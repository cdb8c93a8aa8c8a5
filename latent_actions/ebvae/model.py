"""`EBVAE`: the front to learning, using and storing an encoder."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.ebvae.anchors import Anchors, Embedding, Label, as_labels
from latent_actions.ebvae.fitting import Fitting, fit_new_prior
from latent_actions.ebvae.gauge import Moments, observed_spans
from latent_actions.ebvae.generative import GenerativeModel, Layout
from latent_actions.ebvae.samples import Samples, as_inputs, batch_size, index_of
from latent_actions.ebvae.settings import EncoderSettings
from latent_actions.errors import InputError, require_at_least
from latent_actions.nn.frames import as_batch, as_stored
from latent_actions.registry import LOSSES
from latent_actions.storage.files import PathLike, reading
from latent_actions.storage.weights import load_module
from latent_actions.training import Callback, Trainer, in_batches, resolve_device
from latent_actions.training.distributed.process_group import data_parallel
from latent_actions.training.distributed.rank_zero import save_on_rank_zero

FORMAT_VERSION = 1
FEWEST_OBSERVATIONS = 32
WEAK = 0.5
"""In standard deviations. Environments that differ by less along some direction do not pin it down."""


@dataclass
class Learned:
    model: GenerativeModel
    settings: EncoderSettings
    layout: Layout
    environments: list[Label]
    separation: list[float]


class EBVAE:
    """Learns, from observations in several environments, codes that do not depend on the seed or the sensor.

    Args:
        latent_dim: The size of a code. By default, the largest that the environments can identify.
        anchors: Which environments fix the codes, and how. By default, `Anchors.estimated()`.
        seed: Fixes every random choice of training.
        device: "auto" uses a CUDA GPU where there is one.
        progress: Show progress bars.
        tensorboard_log: A folder for TensorBoard logs.
        mixed_precision: Train wide convolutions in bfloat16.
        callback: Called with a `TrainingStep` after every gradient step.
        **settings: The fields of `latent_actions.ebvae.settings.EncoderSettings`, such as `family` and `prior`.
    """

    def __init__(
        self,
        latent_dim: int | None = None,
        *,
        anchors: Anchors | None = None,
        seed: int = 0,
        device: str | torch.device = "auto",
        progress: bool = False,
        tensorboard_log: PathLike | None = None,
        mixed_precision: bool = False,
        callback: Callback | None = None,
        **settings: Any,
    ) -> None:
        require_at_least(0, seed=seed)
        self.settings = EncoderSettings(latent_dim=latent_dim if latent_dim is None else int(latent_dim), **settings)
        self.anchors = Anchors() if anchors is None else anchors
        if not isinstance(self.anchors, Anchors):
            raise InputError(f"anchors is a {type(anchors).__name__}; use a class method of Anchors, such as given.")
        if self.settings.prior != "ebvae" and self.anchors != Anchors():
            raise InputError(f"The {self.settings.prior} prior has no anchors; leave them out, or use prior 'ebvae'.")
        if self.settings.other_priors == "family" and self.anchors.kind != "estimated":
            raise InputError("other_priors 'family' is learned together with estimated anchors; use those, or 'free'.")
        self._trainer = Trainer(int(seed), resolve_device(device), tensorboard_log, progress, mixed_precision, callback)
        LOSSES.load(self.settings.extra_loss)
        self._state: Learned | None = None

    @property
    def device(self) -> torch.device:
        return self._trainer.device

    @property
    def latent_dim(self) -> int:
        return self.settings.latent_dim or self.learned.settings.size

    @property
    def preprocessing(self) -> Preprocessing:
        """How observations reach the networks."""
        return self.learned.model.encoder.preprocessing

    @property
    def environments(self) -> tuple[Label, ...]:
        """Every environment that has a prior, the anchors first."""
        return tuple(self.learned.environments)

    @property
    def anchor_environments(self) -> tuple[Label, ...]:
        """The anchors, in the order that fixes the codes."""
        return self.environments[: self.learned.layout.n_anchors]

    @property
    def separation(self) -> np.ndarray:
        """(K,) by how many deviations the anchors' held-out codes differ along each principal direction."""
        return np.array(self.learned.separation)

    @data_parallel()
    def learn(self, observations: Any, environments: Any = None) -> "EBVAE":
        """Train from scratch on (N, ...) observations and their N labels, or on `Trajectories` that carry theirs."""
        samples = self._counted(Samples(observations, environments, self.device))
        size = self.settings.latent_dim or self.anchors.largest_size(samples.labels, self.settings)
        settings = replace(self.settings, latent_dim=size)
        if size > (observed := math.prod(samples.preprocessing.frame_shape)):
            raise InputError(
                f"A code of {size} dimensions is larger than an observation's {observed}; lower latent_dim."
            )
        anchored = settings.prior == "ebvae"
        embedding = self.anchors.embed(samples.labels, settings) if anchored else Embedding([])
        labels = embedding.environments + [label for label in samples.labels if label not in embedding.environments]
        samples.renumber(labels)
        n_anchors = len(embedding.environments)
        n_family = n_anchors if anchored and settings.other_priors == "free" else len(labels)
        layout = Layout(
            n_anchors, n_family, len(labels) - n_family, settings.prior == "vae" or embedding.means is not None
        )
        with settings.applied_to(self._trainer) as trainer:
            training, held_out = samples.split(trainer.rng("encoder/split"))
            with trainer.seeded("encoder/weights"):
                model = GenerativeModel(samples.preprocessing, settings, layout).to(self.device)
            Fitting(trainer, model, samples, training, settings, layout).run(embedding)
        codes = in_batches(lambda rows: model.encoder(samples[rows]), held_out, samples.batch_size).cpu().numpy()
        moments = Moments.of([codes[samples.environments[held_out] == index] for index in range(n_family)])
        separation = observed_spans(moments, settings.family)
        self._state = Learned(model, settings, layout, labels, separation.tolist())
        if anchored and separation[-1] < WEAK:
            warnings.warn(
                f"The environments are too alike to pin down {(separation < WEAK).sum()} of {len(separation)} "
                f"directions (they differ by {separation[-1]:.2f} deviations along the weakest), so the codes may "
                "change with the seed; choose anchors that differ more, or lower latent_dim.",
                stacklevel=3,  # Past the wrapper that `data_parallel` puts around this method.
            )
        return self

    def add_environment(self, observations: Any, environment: Label) -> "EBVAE":
        """Fit a free prior to a new environment's observations. No code changes."""
        learned, (label,) = self.learned, as_labels([environment])
        if label in learned.environments:
            raise InputError(f"The environment {label!r} already has a prior; give the new one another label.")
        samples = self._counted(self._samples(observations, label))
        with self._trainer as trainer:
            name = f"encoder/environment {len(learned.environments)}"
            learned.model.priors.free.append(fit_new_prior(trainer, name, learned.model, samples))
        learned.environments.append(label)
        learned.layout = replace(learned.layout, n_free=learned.layout.n_free + 1)
        return self

    def encode(self, observations: Any) -> np.ndarray:
        """(N, latent_dim) base codes h⁻¹(x), the identified ones; (latent_dim,) for a single observation."""
        encoder = self.learned.model.encoder
        batch, single = as_batch(encoder.preprocessing.adapt(observations), encoder.preprocessing)
        if not len(batch):
            return np.zeros((0, self.latent_dim), np.float32)
        codes = in_batches(
            lambda rows: encoder(as_inputs(batch[rows], encoder.preprocessing, self.device)),
            np.arange(len(batch)),
            batch_size(encoder.preprocessing),
        )
        return codes.cpu().numpy()[0 if single else slice(None)]

    def encode_episodes(self, data: Trajectories) -> Trajectories:
        """The same episodes with codes for observations, for `LAPO` to learn from."""
        self.preprocessing.require_shape(data.observation_shape, "This data")
        episodes = (replace(episode, observations=self.encode(episode.observations)) for episode in data.episodes)
        return Trajectories(episodes, action_space=data.action_space)

    def decode(self, codes: Any) -> np.ndarray:
        """The noiseless observations f(h(z)) of (N, latent_dim) codes, or of one. Images are HWC uint8."""
        array = np.array(codes, np.float32)
        if array.ndim not in (1, 2) or array.shape[-1] != self.latent_dim or not array.size:
            raise InputError(f"The codes have shape {array.shape}; give one or more of length {self.latent_dim}.")
        observations = self._observe(torch.as_tensor(np.atleast_2d(array), device=self.device), noise=False)
        return observations[0] if array.ndim == 1 else observations

    def sample(self, environment: Label, count: int = 1, *, noise: bool = True, seed: int = 0) -> np.ndarray:
        """(count, ...) new observations from one environment's prior."""
        require_at_least(1, count=count)
        require_at_least(0, seed=seed)
        indices = torch.full((count,), index_of(environment, self.environments), device=self.device)
        with Trainer(seed, self.device).seeded("sample"), torch.no_grad():
            return self._observe(self.learned.model.priors.sample(indices), noise=noise)

    def sample_codes(self, environment: Label, count: int = 1, *, seed: int = 0) -> np.ndarray:
        """(count, latent_dim) the codes that `sample` decodes."""
        require_at_least(1, count=count)
        require_at_least(0, seed=seed)
        indices = torch.full((count,), index_of(environment, self.environments), device=self.device)
        with Trainer(seed, self.device).seeded("sample"), torch.no_grad():
            return self.learned.model.priors.sample(indices).cpu().numpy()

    def intervene(self, observations: Any, values: Mapping[int, Any]) -> np.ndarray:
        """What would have been observed had the code's dimensions, the keys of `values`, been set to those."""
        codes = self.encode(observations)
        for dimension, value in values.items():
            if dimension not in range(self.latent_dim) or np.shape(value) not in ((), codes.shape[:-1]):
                raise InputError(
                    f"Dimension {dimension!r} cannot be set to that; give dimensions from 0 to {self.latent_dim - 1}, "
                    "each with one number, or one for each observation."
                )
            codes[..., dimension] = value
        return self.decode(codes)

    def elbo(self, observations: Any, environments: Any = None, *, draws: int = 1) -> float:
        """A lower bound on the mean log-likelihood, in nats for each observed dimension (pixels run from 0 to 1).

        With more `draws` it is the importance-weighted bound, which tends to the log-likelihood itself.
        """
        require_at_least(1, draws=draws)
        model, samples = self.learned.model, self._samples(observations, environments)
        samples.renumber(self.environments)

        def bound(rows: np.ndarray) -> Tensor:
            scaled, indices = model.encoder.scaling(samples[rows]), samples.indices(rows)
            return torch.stack([model.elbo(scaled, indices)[0] for _ in range(draws)]).logsumexp(0) - math.log(draws)

        with Trainer(0, self.device).seeded("elbo"):
            total = in_batches(bound, samples.rows, samples.batch_size).mean()
        scale = model.encoder.scaling.scale
        return float(total / len(scale) - scale.log().mean())

    def save(self, path: PathLike) -> None:
        """Write the whole model to a folder."""
        learned = self.learned
        config = {
            "seed": self._trainer.seed,
            "settings": asdict(learned.settings),
            "anchors": asdict(self.anchors),
            "preprocessing": asdict(self.preprocessing),
            "layout": asdict(learned.layout),
            "environments": learned.environments,
            "separation": learned.separation,
        }
        save_on_rank_zero(Path(path), "encoder", FORMAT_VERSION, config, learned.model)

    @classmethod
    def load(cls, path: PathLike, *, device: str | torch.device = "auto") -> "EBVAE":
        config, weights = load_module(Path(path), "encoder", FORMAT_VERSION)
        with reading(Path(path)), torch.random.fork_rng([]):
            settings = EncoderSettings(**config["settings"])
            # The constructor would import the module of an extra loss.
            inert: dict[str, Any] = asdict(settings) | {"extra_loss": None}
            loaded = cls(anchors=Anchors(**config["anchors"]), seed=config["seed"], device=device, **inert)
            loaded.settings = settings
            layout = Layout(**config["layout"])
            model = GenerativeModel(Preprocessing.from_json(config["preprocessing"]), loaded.settings, layout)
            model.to(loaded.device).eval().load_state_dict(weights)
            loaded._state = Learned(model, loaded.settings, layout, config["environments"], config["separation"])
        return loaded

    @property
    def learned(self) -> Learned:
        if self._state is None:
            raise InputError("The encoder has not been trained; call learn first, or EBVAE.load.")
        return self._state

    def _samples(self, observations: Any, environments: Any) -> Samples:
        samples = Samples(observations, environments, self.device)
        self.preprocessing.require_shape(samples.preprocessing.observation_shape, "This data")
        return samples

    @staticmethod
    def _counted(samples: Samples) -> Samples:
        counts = np.bincount(samples.environments)
        if counts.min() < FEWEST_OBSERVATIONS:
            raise InputError(
                f"The environment {samples.labels[counts.argmin()]!r} has {counts.min()} observations; "
                f"record at least {FEWEST_OBSERVATIONS} in each."
            )
        return samples

    def _observe(self, codes: Tensor, *, noise: bool) -> np.ndarray:
        encoder, decoder = self.learned.model.encoder, self.learned.model.decoder

        def observe(rows: np.ndarray) -> Tensor:
            scaled = decoder.mean(encoder.flow(codes[rows]))
            values = encoder.scaling.undo(scaled + decoder.noise * torch.randn_like(scaled) if noise else scaled)
            return torch.from_numpy(as_stored(values, encoder.preprocessing))

        return in_batches(observe, np.arange(len(codes)), batch_size(encoder.preprocessing)).numpy()
