"""`LAPO`: the public front to latent actions, the latent policy and the decoder."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.joining import require_alike
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo import stored
from latent_actions.lapo.codes import naming, rollouts, suggestions
from latent_actions.lapo.decoders import Head, head_name
from latent_actions.lapo.decoding import decode, decode_as_before
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.selection import error_left, learn_actions, learn_further, model_class, require_enough
from latent_actions.lapo.learned import Learned
from latent_actions.lapo.policies.behaviour_cloning import network_for
from latent_actions.lapo.reusing import Suitability, suitability
from latent_actions.lapo.settings import Settings
from latent_actions.spaces import action_spec
from latent_actions.storage.files import PathLike, reading
from latent_actions.storage.weights import load_module
from latent_actions.training import Callback, Trainer, resolve_device
from latent_actions.training.distributed.process_group import data_parallel
from latent_actions.training.distributed.rank_zero import save_on_rank_zero

FORMAT_VERSION = 1


class LAPO:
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
        trainer = Trainer(int(seed), resolve_device(device), tensorboard_log, progress, mixed_precision, callback)
        self._learned = Learned(Settings(**settings), trainer)
        self._learned.settings.import_parts()
        self._earlier_frames: tuple[np.ndarray, ...] | None = None

    @property
    def settings(self) -> Settings:
        return self._learned.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._learned.settings = settings

    @property
    def seed(self) -> int:
        return self._learned.trainer.seed

    @property
    def device(self) -> torch.device:
        return self._learned.trainer.device

    @property
    def action_space(self) -> spaces.Space | None:
        """The real actions, once there is a decoder."""
        return actor.config.actions.space if (actor := self._learned.actor) else None

    @property
    def preprocessing(self) -> Preprocessing:
        """How observations become network inputs, as the recordings settled it."""
        return self._learned.require_dynamics("preprocessing").preprocessing

    def learn(
        self,
        videos: Trajectories,
        *,
        labelled: Trajectories | None = None,
        action_space: spaces.Space | None = None,
        hold_out: bool = True,
    ) -> "LAPO":
        """`learn_actions`, and then `learn_policy`."""
        self.learn_actions(videos, labelled=labelled, action_space=action_space, hold_out=hold_out)
        return self.learn_policy(videos)

    @data_parallel()
    def learn_actions(
        self,
        videos: Trajectories,
        *,
        labelled: Trajectories | None = None,
        action_space: spaces.Space | None = None,
        hold_out: bool = True,
        keep_training: bool = False,
    ) -> "LAPO":
        """Stage 1: the inverse and forward dynamics models. Discards any later stage, as its codes no longer apply.

        Args:
            videos: Any actions in them are not seen.
            labelled: Recordings with some known actions, for a dynamics model that `uses_labels`.
            action_space: Only its kind and size are used, to choose the model. By default that of the data.
            hold_out: Leave the tenth of `videos` on which `diagnose` measures out of this stage, as `train` does.
            keep_training: Go on from the models that there are, and not from scratch.
        """
        require_enough(_checked(videos))
        labels = None if labelled is None else Labels.of(_checked(labelled), action_space, self.device)
        space = labels.spec.space if labels else videos.action_space if action_space is None else action_space
        settings = self.settings.for_actions(None if space is None else action_spec(space))
        learned = self._learned
        earlier = learned.require_dynamics("keep_training") if keep_training else None
        kind = type(earlier) if earlier else model_class(videos.preprocessing, settings)
        network_for(videos.preprocessing, settings, kind)  # One that does not suit is refused before any training.
        if labels and not kind.uses_labels:
            raise InputError(
                f"The {DYNAMICS.name_of(kind)} dynamics model takes no labels; give them to learn_decoder."
            )
        states = videos.without_actions()
        training, held_out = states.split(seed=self.seed) if hold_out else (states, states)
        if earlier:
            learn_further(learned.trainer, learned.models, training, settings, labels)
        else:
            learned.models, learned.errors_removed = learn_actions(learned.trainer, training, settings, labels)
        long_enough = max(map(len, held_out.episodes)) >= settings.future
        learned.error_left = error_left(
            learned.models[0], held_out if long_enough else states, learned.trainer.rng("left")
        )
        learned.latent_policy = learned.actor = learned.decoder = learned.decoder_score = None
        learned.keep(videos)
        return self

    @data_parallel()
    def learn_policy(self, videos: Trajectories, *, hold_out: bool = False) -> "LAPO":
        """Stage 2: behaviour cloning on the latent actions. Discards an agent that acted through the last such policy.

        Args:
            hold_out: Leave out the tenth of `videos` that `Trajectories.split` holds out.
        """
        learned, videos = self._learned, _checked(videos).split(seed=self.seed)[0] if hold_out else _checked(videos)
        learned.keep(videos)
        learned.latent_policy = learned.clone_latent_actions(videos.without_actions())
        learned.actor = learned.actor if learned.decoder else None
        return self

    def learn_decoder(
        self,
        labelled: Trajectories,
        *,
        action_space: spaces.Space | None = None,
        head: Head = "auto",
        finetune_policy: bool = False,
        videos: Trajectories | None = None,
    ) -> "LAPO":
        """Stage 3: learn the real actions from the transitions of `labelled` whose action is known, and make the agent.

        Args:
            action_space: By default the data's own or, failing that, as many actions as the labels show.
            head: "auto" cross-validates several decoders, labels `videos` with the best, and clones them. "code" and
                "state" take the paper's route, on which the latent policy acts through σ(â) or σ(x, â). Or any other
                `Decoder`, or a list of them to cross-validate, which may hold "auto".
            finetune_policy: Then also clone the labels, which must be the demonstrator's, with the whole policy.
            videos: The recordings to clone. By default those that were last learned from or, in a model that was
                loaded, those of `labelled` if only some of their actions are known.
        """
        learned, head = self._learned, head_name(head)
        model = learned.require_dynamics("learn_decoder")
        model.preprocessing.require_shape(_checked(labelled).observation_shape, "This data")
        labels = Labels.of(labelled, action_space, self.device)
        if (
            learned.keep(None if videos is None else _checked(videos)) is None and labelled.labelled.all()
        ):  # The labels leave no other transitions to clone.
            if learned.latent_policy is None:
                raise InputError("A model that was loaded has no recordings to clone; give them as `videos`.")
            head = "code" if head == "auto" and labels.spec.categorical else head
        elif learned.recordings is None:
            learned.keep(labelled)
        decode(learned, head, labels, finetune_policy=finetune_policy)
        return self

    def clone(self, videos: Trajectories) -> "LAPO":
        """Make the agent anew from other recordings of the same world, with the latent actions and decoder as they are.

        Any actions in `videos` are cloned as they are. It warns if the model does not suit them.
        """
        learned = self._learned
        space = learned.require_actor("clone").config.actions.space
        if not learned.can_label:
            raise InputError("This model's decoder reads the policy that it would replace; call learn_decoder again.")
        if (found := self.suitability(videos)).suits is False:
            warnings.warn(str(found), stacklevel=2)
        learned.keep(videos)
        decode_as_before(learned, Labels.of(videos, space, self.device) if videos.labelled.any() else None)
        return self

    def suitability(self, videos: Trajectories) -> Suitability:
        """How well it explains these recordings, and decodes any actions in them. Print it, or read its `suits`."""
        require_alike("This data", _checked(videos).preprocessing, "the model", self.preprocessing, (None, None))
        return suitability(self._learned, videos)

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
            videos: Recordings in which those codes occur. By default those that were last learned from.
            action_space: By default, as many actions as the highest index implies.
        """
        model, rng = self._learned.require_dynamics("name_codes"), self._learned.trainer.rng("names")
        if (states := self._recordings(videos)) is None:
            raise InputError("A model that was loaded has no recordings to find its codes in; give them as `videos`.")
        labelled = naming.labels_from_names(model, states, actions, rng)
        return self.learn_decoder(labelled, action_space=action_space, head="code", videos=videos)

    def suggest(self, videos: Trajectories, count: int, *, hold_out: bool = True) -> np.ndarray:
        """The transitions that are most worth labelling, best first. Any actions in `videos` are not seen.

        Args:
            hold_out: Pass over the tenth of `videos` on which `diagnose` measures.

        Returns:
            (count,) their places in episode order, as in `label`'s result.
        """
        model, rng = self._learned.require_dynamics("suggest"), self._learned.trainer.rng("suggestions")
        return suggestions.suggest(model, _checked(videos), count, rng, self.seed if hold_out else None)

    def imagine(self, observations: Any, codes: Any, *, videos: Trajectories | None = None) -> np.ndarray:
        """What the forward dynamics model predicts if these codes are taken one after another.

        Args:
            observations: The one to start from, or the latest few in order, which show the velocities. For several
                rollouts, a list of such starts.
            codes: (T,) integers as `label` gives them, or (B, T) for several rollouts.
            videos: Only for a vector latent, where a code stands for the mean latent of its transitions in these. By
                default those that were last learned from.

        Returns:
            (T, ...) or (B, T, ...) observations as the recordings hold them. Each code gives `future` of them.
        """
        model = self._learned.require_dynamics("imagine")
        return rollouts.imagine(model, observations, codes, self._recordings(videos))

    def label(self, videos: Trajectories) -> np.ndarray:
        """(len(videos),) the integer code of every transition, in episode order."""
        model = self._learned.require_dynamics("label")
        return model.inferred(_checked(videos), lambda found: found.codes, features=False).cpu().numpy()

    def embed(self, videos: Trajectories) -> np.ndarray:
        """(len(videos), d) continuous features of every transition, in episode order."""
        model = self._learned.require_dynamics("embed")
        return model.inferred(_checked(videos), lambda found: found.features).cpu().numpy()

    def infer_actions(self, videos: Trajectories) -> np.ndarray:
        """(len(videos), ...) the real action that most likely caused every transition, in episode order."""
        spec = self._learned.require_actor("infer_actions").config.actions
        return spec.to_env(self._learned.stored_actions(_checked(videos)))

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The action for one observation or a batch, and the `state` to pass next time, as in Stable-Baselines3.

        An agent that needs several frames keeps the earlier ones itself for as long as it is given no `state`.
        `episode_start` then tells it when to forget them.
        """
        actor = self._learned.require_actor("predict")
        action, following = actor.predict(observation, state or self._earlier_frames, episode_start, deterministic)
        self._earlier_frames = None if state else following
        return action, following

    def save(self, path: PathLike) -> None:
        """Write the stages learned so far to a folder."""
        config, networks = stored.config_of(self._learned), stored.networks_of(self._learned)
        save_on_rank_zero(Path(path), "model", FORMAT_VERSION, config, networks)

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
            stored.restore(model._learned, config, weights)
        return model

    def _recordings(self, given: Trajectories | None) -> Trajectories | None:
        return self._learned.recordings if given is None else _checked(given).without_actions()


def learned_by(model: LAPO) -> Learned:
    """For the rest of the package."""
    return model._learned


def _checked(data: Trajectories) -> Trajectories:
    if not isinstance(data, Trajectories):
        raise InputError(f"The data is a {type(data).__name__}; pass Trajectories.from_episodes(...) or .load(path).")
    return data
