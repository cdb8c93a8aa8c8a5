"""`LAPO`: the front to the three stages."""

from dataclasses import asdict
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from latent_actions.data import Trajectories
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo.actor import Actor, ActorConfig, cloned
from latent_actions.lapo.decoders import selection as decoding
from latent_actions.lapo.decoders.gaussian_process import FeatureHead
from latent_actions.lapo.dynamics import selection as actions
from latent_actions.lapo.dynamics.base import ActionModel
from latent_actions.lapo.policies.base import Predictor, network_of
from latent_actions.lapo.policies.behaviour_cloning import clone
from latent_actions.lapo.settings import Head, Settings
from latent_actions.nn.frames import Frames
from latent_actions.storage.files import PathLike, reading
from latent_actions.storage.weights import load_module, save_module
from latent_actions.training import Trainer, resolve_device
from latent_actions.training.distributed.process_group import data_parallel
from latent_actions.training.distributed.rank_zero import write_on_rank_zero
from latent_actions.training.threads import threads_for

FORMAT_VERSION = 1
HELD_OUT = 0.05
FEWEST_TRANSITIONS = 32


class LAPO:
    """Learns latent actions and a policy over them from recordings, then decodes them to real actions.

    Args:
        seed: Fixes every random choice of training.
        device: "auto" uses a CUDA GPU where there is one.
        progress: Show progress bars.
        tensorboard_log: A folder for TensorBoard logs.
        mixed_precision: Train wide convolutions in bfloat16.
        **settings: The fields of `latent_actions.lapo.settings.Settings`, such as `latent`, `n_codes`, `history`.
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        device: str | torch.device = "auto",
        progress: bool = False,
        tensorboard_log: PathLike | None = None,
        mixed_precision: bool = False,
        **settings: Any,
    ) -> None:
        require_at_least(0, seed=seed)
        self.settings = Settings(**settings)
        self._trainer = Trainer(int(seed), resolve_device(device), tensorboard_log, progress, mixed_precision)
        self._actions: ActionModel | None = None
        self._policy: Predictor | None = None
        self._actor: Actor | None = None
        self._head: FeatureHead | None = None

    @property
    def seed(self) -> int:
        return self._trainer.seed

    @property
    def device(self) -> torch.device:
        return self._trainer.device

    @property
    def action_space(self) -> spaces.Discrete | None:
        """The real actions, once there is a decoder."""
        return None if self._actor is None else self._actor.config.action_space

    @property
    def preprocessing(self) -> Preprocessing:
        """How observations become network inputs, as the recordings settled it."""
        return self._action_model("preprocessing").preprocessing

    def learn(self, videos: Trajectories) -> "LAPO":
        """Stages 1 and 2."""
        return self.learn_actions(videos).learn_policy(videos)

    @data_parallel()
    def learn_actions(self, videos: Trajectories) -> "LAPO":
        """Stage 1: the inverse and forward models. Discards any later stage, as its codes no longer apply."""
        parts = learnable_parts(videos, self.settings, self.seed)
        preprocessing = Preprocessing.for_observations(videos.observation_shape, self.settings.history, videos.capture)
        with self._trainer as trainer:
            self._actions = actions.learn_actions(trainer, parts, preprocessing, self.settings)
        self._policy = self._actor = self._head = None
        return self

    @data_parallel()
    def learn_policy(self, videos: Trajectories) -> "LAPO":
        """Stage 2: clone the most likely codes, or regress a vector latent. Discards any decoder."""
        model, target = self._action_model("learn_policy"), "codes" if self.settings.categorical else "latent"
        read = model.inferred_with_places(_checked(videos), attrgetter(target), features=False)
        self._policy = self._clone("policy", videos, *read, model.latent_size)
        self._actor = self._head = None
        return self

    def learn_decoder(
        self,
        labelled: Trajectories,
        *,
        action_space: spaces.Space | None = None,
        head: Head = "code",
        finetune_policy: bool = False,
        videos: Trajectories | None = None,
    ) -> "LAPO":
        """Stage 3: fit σ on the transitions of `labelled` whose action is known.

        Args:
            action_space: By default the data's own or, failing that, as many actions as the labels show.
            head: "code" is σ(â). "state" is σ(x, â), which copes with codes whose meaning depends on the state.
                "features" keeps what the code loses: it is fitted on the inverse model's features, labels `videos`,
                and clones those labels. It needs no stage 2, and starts from the latent policy if there is one.
                "auto" is "code", unless "features" guesses left-out labels much better.
            finetune_policy: Then also clone the labels, which must be the demonstrator's, with a copy of the policy.
            videos: The recordings that "features" labels and clones. By default, all of `labelled`.
        """
        model = self._action_model("learn_decoder")
        model.preprocessing.require_shape(_checked(labelled).observation_shape, "This data")
        if head not in get_args(Head):
            raise InputError(f"head is {head!r}; use 'auto', 'code', 'state' or 'features'.")
        policy = self._policy if head == "features" else self._latent_policy("learn_decoder")
        labels, fitted = decoding.Labels.of(labelled, action_space, self.device), None
        with self._trainer as trainer:
            if head in ("auto", "features"):
                fitted = (decoding.head_if_better if head == "auto" else decoding.fit_head)(trainer, model, labels)
            if fitted:
                videos = labelled if videos is None else _checked(videos)
                read = decoding.read_by_head(model, fitted, videos)
                policy = self._clone("decoder/cloning", videos, *read, int(labels.space.n), policy)
                actor = cloned(policy, model.preprocessing, labels.space)
            else:
                assert policy is not None
                actor = decoding.fit_decoder(trainer, model, policy, labels, with_state=head == "state")
            if finetune_policy:
                actor.fine_tune(
                    trainer, Frames(labelled, model.preprocessing, self.device), labels.rows, labels.actions
                )
        self._actor, self._head = actor, fitted
        return self

    def label(self, videos: Trajectories) -> np.ndarray:
        """(len(videos),) the integer code of every transition, in episode order."""
        model = self._action_model("label")
        return model.inferred(_checked(videos), lambda found: found.codes, features=False).cpu().numpy()

    def embed(self, videos: Trajectories) -> np.ndarray:
        """(len(videos), d) continuous features of every transition, in episode order."""
        return self._action_model("embed").inferred(_checked(videos), lambda found: found.features).cpu().numpy()

    def infer_actions(self, videos: Trajectories) -> np.ndarray:
        """(len(videos),) the real action that most likely caused every transition, in episode order."""
        return self._codes_and_actions(videos)[1] + self._decoded("infer_actions").config.first_action

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The action for one observation or a batch, and the `state` to pass next time, as in Stable-Baselines3."""
        return self._decoded("predict").predict(observation, state, episode_start, deterministic)

    def save(self, path: PathLike) -> None:
        """Write the stages learned so far to a folder."""
        model = self._action_model("save")
        config = {
            "seed": self.seed,
            "settings": asdict(self.settings),
            "preprocessing": asdict(model.preprocessing),
            "action_model": next(name for name, kind in actions.MODELS.items() if type(model) is kind),
            "policy": self._policy is not None,
            "policy_network": self._policy and self._policy.network,
            "actor": self._actor and self._actor.config.to_json(),
            "head_features": self._head and self._head.n_features,
        }
        write_on_rank_zero(Path(path), lambda: save_module(Path(path), "model", FORMAT_VERSION, config, self._stages()))

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        device: str | torch.device = "auto",
        progress: bool = False,
        tensorboard_log: PathLike | None = None,
        mixed_precision: bool = False,
    ) -> "LAPO":
        """Open a saved model, or the one in a run folder."""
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
                **config["settings"],
            )
            preprocessing = Preprocessing.from_json(config["preprocessing"])
            model._actions = actions.MODELS[config["action_model"]](preprocessing, model.settings)
            if config["policy"]:
                network = config.get("policy_network") or network_of(model.settings)
                model._policy = Predictor(preprocessing, model._actions.latent_size, network=network)
            if config["actor"]:
                model._actor = Actor(ActorConfig.from_json(config["actor"]))
                if config.get("head_features"):
                    sizes = config["head_features"], model._actions.latent_size, model._actor.config.n_actions
                    model._head = FeatureHead(*sizes)
            model._stages().to(model.device).eval().load_state_dict(weights)
        return model

    def _clone(
        self,
        name: str,
        videos: Trajectories,
        targets: Tensor,
        places: Tensor | None,
        n_outputs: int,
        start: Predictor | None = None,
    ) -> Predictor:
        states, settings = Frames(videos, self.preprocessing, self.device), self.settings
        with self._trainer as trainer, threads_for(self.preprocessing):
            return clone(
                trainer,
                name,
                states,
                states.rows,
                targets,
                n_outputs,
                settings,
                self._actions,
                places=places,
                start=start,
            )

    def _codes_and_actions(self, videos: Trajectories) -> np.ndarray:
        """(2, len(videos)) from one pass. The actions are zero-based."""
        model, actor = self._action_model("infer_actions"), self._decoded("infer_actions")
        return decoding.codes_and_actions(model, actor, self._head, _checked(videos)).T.cpu().numpy()

    def _stages(self) -> nn.Module:
        stages = {"actions": self._actions, "policy": self._policy, "actor": self._actor, "head": self._head}
        return nn.ModuleDict({name: stage for name, stage in stages.items() if stage is not None})

    def _action_model(self, caller: str) -> ActionModel:
        if self._actions is None:
            raise InputError(f"{caller} needs latent actions and there are none yet; call learn_actions first.")
        return self._actions

    def _latent_policy(self, caller: str) -> Predictor:
        self._action_model(caller)
        if self._policy is None:
            raise InputError(f"{caller} needs a latent policy and there is none yet; call learn_policy first.")
        return self._policy

    def _decoded(self, caller: str) -> Actor:
        if self._actor is None:
            self._latent_policy(caller)
            raise InputError(f"{caller} needs a decoder and there is none yet; call learn_decoder or ground first.")
        return self._actor

    def _frames(self, data: Trajectories, caller: str) -> Frames:
        """The windows that the action model takes."""
        return self._action_model(caller).windows(_checked(data))


def learnable_parts(videos: Trajectories, settings: Settings, seed: int) -> tuple[Trajectories, Trajectories]:
    """Stage 1's training and held-out data, without actions. Refuses data that it could not learn from."""
    if len(_checked(videos)) < FEWEST_TRANSITIONS:
        raise InputError(f"The data has {len(videos)} transitions; record at least {FEWEST_TRANSITIONS}.")
    actions.model_name(Preprocessing.for_observations(videos.observation_shape), settings)
    parts = videos.without_actions().split(HELD_OUT, seed=seed)
    if any(max(map(len, part.episodes)) < settings.future for part in parts):
        raise InputError(f"Too few episodes have {settings.future} steps; lower `future`, or record longer ones.")
    return parts


def _checked(data: Trajectories) -> Trajectories:
    if not isinstance(data, Trajectories):
        raise InputError(f"The data is a {type(data).__name__}; pass Trajectories.from_episodes(...) or .load(path).")
    return data
