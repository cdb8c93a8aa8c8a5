"""`LAPO`: the front to the three stages."""

import copy
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.codes import naming, rollouts, suggestions
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.selection import decoder_class, fit_decoder
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.base import Inference
from latent_actions.lapo.dynamics.selection import learn_actions, model_class, require_enough
from latent_actions.lapo.labelling.blend import Blend
from latent_actions.lapo.labelling.contest import Contest
from latent_actions.lapo.labelling.views import Views
from latent_actions.lapo.learned import Learned, build_stages, config_of, stages_of
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, network_for, states_of
from latent_actions.lapo.reading import Reader, demonstrations
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.spaces import ActionSpec, action_spec
from latent_actions.storage.files import PathLike, reading
from latent_actions.storage.weights import load_module
from latent_actions.training import Callback, Trainer, in_batches, resolve_device
from latent_actions.training.distributed.process_group import data_parallel
from latent_actions.training.distributed.rank_zero import save_on_rank_zero

FORMAT_VERSION = 1


class LAPO(Learned):
    """Learns latent actions and a policy over them from recordings, then decodes them to real actions.

    Args:
        seed: Fixes every random choice of training.
        device: "auto" uses a CUDA GPU where there is one.
        progress: Show progress bars.
        tensorboard_log: A folder for TensorBoard logs.
        mixed_precision: Train wide convolutions in bfloat16.
        callback: Called with a `TrainingStep` after every gradient step.
        **settings: The fields of `latent_actions.lapo.settings.Settings`, such as `dynamics`, `n_codes`, `history`
            and `learning_rate`.
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        device: str | torch.device = "auto",
        progress: bool = False,
        tensorboard_log: PathLike | None = None,
        mixed_precision: bool = False,
        callback: Callback | None = None,
        **settings: Any,
    ) -> None:
        require_at_least(0, seed=seed)
        super().__init__(Settings(**settings))
        self.settings.import_parts()
        self.trainer = Trainer(int(seed), resolve_device(device), tensorboard_log, progress, mixed_precision, callback)
        self.contest: Contest | None = None
        """How the last decoder was chosen. It is not saved."""
        self.recordings: Trajectories | None = None
        """Those that stage 2 learned from, without actions. They are not saved."""
        self._stateless_calls = 0

    @property
    def seed(self) -> int:
        return self.trainer.seed

    @property
    def device(self) -> torch.device:
        return self.trainer.device

    @property
    def action_space(self) -> spaces.Space | None:
        """The real actions, once there is a decoder."""
        return None if self.actor is None else self.actor.config.actions.space

    @property
    def preprocessing(self) -> Preprocessing:
        """How observations become network inputs, as the recordings settled it."""
        return self.require_dynamics("preprocessing").preprocessing

    def learn(
        self,
        videos: Trajectories,
        *,
        labelled: Trajectories | None = None,
        action_space: spaces.Space | None = None,
        hold_out: bool = True,
    ) -> "LAPO":
        """Stages 1 and 2."""
        self.learn_actions(videos, labelled=labelled, action_space=action_space, hold_out=hold_out)
        return self.learn_policy(videos, hold_out=hold_out)

    @data_parallel()
    def learn_actions(
        self,
        videos: Trajectories,
        *,
        labelled: Trajectories | None = None,
        action_space: spaces.Space | None = None,
        hold_out: bool = True,
    ) -> "LAPO":
        """Stage 1: the inverse and forward dynamics models. Discards any later stage, as its codes no longer apply.

        Args:
            videos: Any actions in them are not seen.
            labelled: Recordings with some known actions, for a dynamics model that `uses_labels`.
            action_space: Only its kind and size are used, to choose the model. By default that of the data.
            hold_out: Leave out the tenth of `videos` on which `diagnose` measures, as `train` does.
        """
        require_enough(_checked(videos))
        labels = None if labelled is None else Labels.of(_checked(labelled), action_space, self.device)
        space = labels.spec.space if labels else videos.action_space if action_space is None else action_space
        settings = self.settings.for_actions(None if space is None else action_spec(space))
        kind = model_class(videos.preprocessing, settings)
        network_for(videos.preprocessing, settings, kind)  # One that does not suit is refused before any training.
        if labels and not kind.uses_labels:
            raise InputError(
                f"The {DYNAMICS.name_of(kind)} dynamics model takes no labels; give them to learn_decoder."
            )
        (self.dynamics, *self.rivals), self.held_out_fits = learn_actions(
            self.trainer, self._training(videos, hold_out), settings, labels
        )
        self.latent_policy = self.actor = self.labeller = self.contest = self.recordings = None
        return self

    @data_parallel()
    def learn_policy(self, videos: Trajectories, *, hold_out: bool = True) -> "LAPO":
        """Stage 2: behaviour cloning on the most likely codes, or on a vector latent. Discards any decoder."""
        model, videos = self.require_dynamics("learn_policy"), self._training(videos, hold_out)
        shown = model.latent_demonstrations(videos, self._states(videos))
        self.latent_policy = behaviour_cloning(self.trainer, "policy", shown, self.settings, model)
        self.actor, self.labeller, self.contest, self.recordings = None, None, None, videos
        return self

    def learn_decoder(
        self,
        labelled: Trajectories,
        *,
        action_space: spaces.Space | None = None,
        head: str | type[Decoder] = "auto",
        finetune_policy: bool = False,
        videos: Trajectories | None = None,
    ) -> "LAPO":
        """Stage 3: fit σ on the transitions of `labelled` whose action is known.

        Args:
            action_space: By default the data's own or, failing that, as many actions as the labels show.
            head: "code" is σ(â). "state" is σ(x, â), which copes with codes whose meaning depends on the state.
                "features" keeps what the code loses: it is fitted on the inverse dynamics model's features, labels
                `videos`, and clones those labels. It needs no stage 2, and starts from the latent policy if there is
                one. "auto" cross-validates these two, the plain inverse dynamics model and others, and blends the
                best; for actions that are not Discrete it is "features". Or a `Decoder`.
            finetune_policy: Then also clone the labels, which must be the demonstrator's, with a copy of the policy.
            videos: The recordings that "features" labels and clones. By default those of stage 2 or, in a model that
                was loaded, all of `labelled`.
        """
        model, head = self.require_dynamics("learn_decoder"), DECODERS.name_of(head)
        model.preprocessing.require_shape(_checked(labelled).observation_shape, "This data")
        DECODERS.load(head)
        labels = Labels.of(labelled, action_space, self.device)
        videos = self.recordings if videos is None else _checked(videos)
        return self.fit_actor(labels, head, videos, finetune_policy=finetune_policy)

    def reads_by_evidence(self, head: str, spec: ActionSpec) -> bool:
        return head == "auto" and spec.categorical and self.require_dynamics("learn_decoder").categorical

    def reader(self, videos: Trajectories | None) -> Reader:
        return Reader([self.require_dynamics("learn_decoder"), *self.rivals], self.latent_policy, videos, self.trainer)

    def fit_actor(
        self,
        labels: Labels,
        head: str,
        videos: Trajectories | None,
        *,
        reader: Reader | None = None,
        finetune_policy: bool = False,
    ) -> "LAPO":
        """The work of `learn_decoder`. A `reader` of the `videos` may already hold their features."""
        model, contest = self.require_dynamics("learn_decoder"), None
        kind = decoder_class(head, model.categorical, labels.spec, len(labels.rows))
        by_evidence, relabels = self.reads_by_evidence(head, labels.spec), kind.conditions_on == "transition"
        policy = self.latent_policy if relabels or (by_evidence and videos) else self.require_policy("learn_decoder")
        labels.warn_of_doubts()
        labeller: Decoder | Blend | None
        with self.trainer as trainer:
            if by_evidence:
                reading = (reader or self.reader(videos)).read(trainer, self.settings, labels)
                actor, labeller, contest = reading.actor, reading.blend, reading.contest
            elif relabels:
                labeller = fit_decoder(trainer, kind, model, policy, labels)
                actor = Actor.of(self._clone_labels_of(labeller, videos or labels.data), labels.spec)
            else:
                labeller, decoder = None, fit_decoder(trainer, kind, model, policy, labels)
                own = copy.deepcopy(self.require_policy("learn_decoder"))
                actor = Actor.of(own, labels.spec, decoder, model.categorical)
            if finetune_policy:
                actor.fine_tune(trainer, labels)
        self.actor, self.labeller, self.contest = actor, labeller, contest
        return self

    def name_codes(
        self,
        actions: Mapping[int, int],
        *,
        videos: Trajectories | None = None,
        action_space: spaces.Space | None = None,
    ) -> "LAPO":
        """Stage 3 with no labels or environment: you say which action each code stands for.

        Args:
            actions: From a code, as `label` and the report number it, to the index of a Discrete action.
            videos: Recordings in which those codes occur. By default those of stage 2, which a loaded model lacks.
            action_space: By default, as many actions as the highest index implies.
        """
        self.require_policy("name_codes")
        if (videos := self.recordings if videos is None else _checked(videos)) is None:
            raise InputError("A model that was loaded has no recordings to find its codes in; give them as `videos`.")
        model, rng = self.require_dynamics("name_codes"), self.trainer.rng("names")
        labelled = naming.labels_from_names(model, videos, actions, rng)
        return self.learn_decoder(labelled, action_space=action_space, head="code")

    def suggest(self, videos: Trajectories, count: int, *, hold_out: bool = True) -> np.ndarray:
        """The transitions that are most worth labelling, best first. Any actions in `videos` are not seen.

        Args:
            hold_out: Pass over the tenth of `videos` on which `diagnose` measures.

        Returns:
            (count,) their places in episode order, as in `label`'s result.
        """
        model, rng = self.require_dynamics("suggest"), self.trainer.rng("suggestions")
        return suggestions.suggest(model, _checked(videos), count, rng, self.seed if hold_out else None)

    def imagine(self, observations: Any, codes: Any, *, videos: Trajectories | None = None) -> np.ndarray:
        """What the forward dynamics model predicts if these codes are taken one after another.

        Args:
            observations: The one to start from, or the latest few in order, which show the velocities. For several
                rollouts, a list of such starts.
            codes: (T,) integers as `label` gives them, or (B, T) for several rollouts.
            videos: Only for a vector latent, where a code stands for the mean latent of its transitions in these. By
                default those of stage 2.

        Returns:
            (T, ...) or (B, T, ...) observations as the recordings hold them. Each code gives `future` of them.
        """
        videos = self.recordings if videos is None else _checked(videos)
        return rollouts.imagine(self.require_dynamics("imagine"), observations, codes, videos)

    def label(self, videos: Trajectories) -> np.ndarray:
        """(len(videos),) the integer code of every transition, in episode order."""
        model = self.require_dynamics("label")
        return model.inferred(_checked(videos), lambda found: found.codes, features=False).cpu().numpy()

    def embed(self, videos: Trajectories) -> np.ndarray:
        """(len(videos), d) continuous features of every transition, in episode order."""
        return self.require_dynamics("embed").inferred(_checked(videos), lambda found: found.features).cpu().numpy()

    def infer_actions(self, videos: Trajectories) -> np.ndarray:
        """(len(videos), ...) the real action that most likely caused every transition, in episode order."""
        return self.require_actor("infer_actions").config.actions.to_env(self.codes_and_actions(videos)[1])

    def codes_and_actions(self, videos: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        """`label` and `infer_actions` from one pass. The actions are in their stored form."""
        model, actor = self.require_dynamics("infer_actions"), self.require_actor("infer_actions")
        if isinstance(self.labeller, Blend):
            views = Views(_checked(videos), self.labeller.sources)
            return self.label(videos), self.labeller.probabilities(views).argmax(1).cpu().numpy()
        frames, states = model.windows(_checked(videos)), Frames(videos, actor.config.seen, self.device)
        codes = []

        def decode(rows: np.ndarray) -> Tensor:
            found = model.read(frames, rows, features=self.labeller is not None)
            codes.append(found.codes)
            return self.decode(found, states.past(rows))

        actions = in_batches(decode, frames.rows, frames.batch_size)
        return torch.cat(codes).cpu().numpy(), actions.cpu().numpy()

    def decode(self, found: Inference, past: Tensor) -> Tensor:
        """The stored form of the actions that stage 1 `found`, in states whose frames are `past`."""
        actor = self.require_actor("infer_actions")
        decoder = self.labeller or actor.decoder
        assert isinstance(decoder, Decoder)
        features = actor.policy.trunk(past) if decoder.conditions_on == "state" else found.features
        return decoder.most_likely(features, found.latent)

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The action for one observation or a batch, and the `state` to pass next time, as in Stable-Baselines3."""
        actor = self.require_actor("predict")
        frames = actor.config.preprocessing.history
        self._stateless_calls = self._stateless_calls + 1 if state is None and episode_start is None else 0
        if self._stateless_calls == 3 and frames > self.settings.policy_frames:
            warnings.warn(
                f"This agent was found to need {frames} frames, and sees only one without its `state`; pass on the "
                "state that predict returns, or learn with history=1.",
                stacklevel=2,
            )
        return actor.predict(observation, state, episode_start, deterministic)

    def save(self, path: PathLike) -> None:
        """Write the stages learned so far to a folder."""
        config = {"seed": self.seed, **config_of(self)}
        save_on_rank_zero(Path(path), "model", FORMAT_VERSION, config, stages_of(self))

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        device: str | torch.device = "auto",
        progress: bool = False,
        tensorboard_log: PathLike | None = None,
        mixed_precision: bool = False,
        callback: Callback | None = None,
    ) -> "LAPO":
        """Open a saved model, or the one in a run folder. Import the module of any part of your own first."""
        folder = Path(path, "lapo") if Path(path, "lapo").is_dir() else Path(path)
        if Path(path, "metrics.json").exists() and not Path(path, "lapo").exists():
            raise InputError(f"The run {path} has no latent actions yet; train it further, with the method lapo.")
        config, weights = load_module(folder, "model", FORMAT_VERSION)
        with reading(folder), torch.random.fork_rng([]):
            model = cls(
                seed=config["seed"],
                device=device,
                progress=progress,
                tensorboard_log=tensorboard_log,
                mixed_precision=mixed_precision,
                callback=callback,
            )
            # Not through the constructor, which would import what they name.
            model.settings = Settings(**config["settings"])
            build_stages(model, config)
            stages_of(model).to(model.device).eval().load_state_dict(weights)
        return model

    def _training(self, videos: Trajectories, hold_out: bool) -> Trajectories:
        videos = _checked(videos).without_actions()
        return videos.split(seed=self.seed)[0] if hold_out else videos

    def _states(self, videos: Trajectories) -> Frames:
        return states_of(videos, self.settings, self.device, like=self.preprocessing)

    def _clone_labels_of(self, decoder: Decoder, videos: Trajectories) -> Policy:
        model, videos = self.require_dynamics("learn_decoder"), videos.without_actions()
        shown = demonstrations(decoder, model, videos, self._states(videos), decoder.spec)
        return behaviour_cloning(self.trainer, "decoder/cloning", shown, self.settings, model, start=self.latent_policy)


def _checked(data: Trajectories) -> Trajectories:
    if not isinstance(data, Trajectories):
        raise InputError(f"The data is a {type(data).__name__}; pass Trajectories.from_episodes(...) or .load(path).")
    return data
