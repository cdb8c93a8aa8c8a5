"""The interface of a method: which stages it runs, and how it comes by a policy over real actions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from gymnasium import spaces
from torch import Tensor

from latent_actions.agents.methods import METHODS
from latent_actions.agents.methods.exploration import DISCRETE_STEPS, VECTOR_STEPS
from latent_actions.data import Trajectories
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.dynamics.selection import FEWEST_TRANSITIONS, learn_actions, model_class
from latent_actions.lapo.model import LAPO
from latent_actions.lapo.policies import BACKBONES
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, network_for, states_of
from latent_actions.lapo.policies.trials import by_trials
from latent_actions.nn.frames import Frames
from latent_actions.spaces import ActionSpec, action_spec


@dataclass
class Method(ABC):
    """Subclass it with `learn`. A run makes one for its `decoder` stage, and fine-tunes and evaluates the result.

    Attributes:
        model: With the run's settings and `trainer`, and whichever of stages 1 and 2 are among `stages`.
        videos: The training recordings, without actions.
        labelled: Recordings whose known actions are the only ones that may be trained on, if there are any.
        make_env: Makes the environment, which the caller closes. Given a number of steps, it may make a vector one.
        settings: The run's.
        metrics: Plain JSON that `learn` may add to the metrics of the run's decoder stage.
        held_out: Recordings without actions that nothing is trained on.
    """

    registry: ClassVar = METHODS
    title: ClassVar[str] = ""
    agent_name: ClassVar[str] = "cloned"
    """What the report calls the method, by default its name, and its agent before fine-tuning."""
    stages: ClassVar[tuple[str, ...]] = ("data", "decoder", "finetune")
    labels: ClassVar[Literal["needed", "optional", "all", "unused"]] = "needed"
    """With "all", it is given every true action of the training recordings."""
    from_scratch: ClassVar[bool] = False
    """Whether its policy knows nothing, so that PPO has nothing to protect."""

    model: LAPO
    videos: Trajectories
    labelled: Trajectories | None
    action_space: spaces.Space | None
    make_env: Callable[[int | None], Any]
    settings: Any
    metrics: dict[str, Any] = field(default_factory=dict)
    held_out: Trajectories | None = None
    explored: int = 0

    @abstractmethod
    def learn(self) -> Actor: ...

    @classmethod
    def require_reader(cls, settings: Any) -> None:
        """Refuse the settings of a run in which `read` would not work."""
        if cls.read is Method.read:
            raise InputError(f"--budget buys more recordings, and {settings.method} cannot use them; leave it out.")

    def read(self, videos: Trajectories, states: Frames, spec: ActionSpec) -> Demonstrations:
        """The actions in more recordings, for a budget. They have their true ones only if `labels` is "all".

        This is called on a new instance, after the run has stored what `learn` gave.
        """
        raise NotImplementedError

    def dynamics_for(self, network: str) -> LatentActionModel | None:
        """Stage 1's model that this backbone builds on, if it needs one."""
        if not (kind := BACKBONES[network]).needs_dynamics:
            return None
        models = (self._dynamics(), *self.model.rivals)
        return next(model for model in models if model and kind.builds_on(model.backbone))

    @property
    def own_steps(self) -> int:
        """How many steps `learn` took in the environment."""
        return self.explored

    @property
    def explore_steps(self) -> int:
        """How many it is allowed in place of labels, for a method that has no way to tell when it has enough."""
        if self.labelled is not None or self.action_space is None:
            return 0
        usual = DISCRETE_STEPS if action_spec(self.action_space).categorical else VECTOR_STEPS
        return self.settings.explore_steps or usual

    @cached_property
    def known(self) -> Labels:
        assert self.labelled is not None
        return Labels.of(self.labelled, self.action_space, self.model.device)

    def clone(self, data: Trajectories, rows: np.ndarray, actions: Tensor, spec: ActionSpec) -> Actor:
        """Behaviour cloning of `actions` in these `rows`, with the very network and training that LAPO gets."""
        model, dynamics, seen = self.model, self._dynamics(), data.preprocessing
        states, settings = states_of(data, model.settings, model.device), model.settings
        if len(rows) == len(data):
            suggested = network_for(seen, settings, type(dynamics) if dynamics else model_class(seen, settings))
            states, settings = by_trials(model.trainer, "cloning", data, actions, spec, settings, seen, suggested)
        shown = Demonstrations(states, rows, actions, spec)
        return Actor.of(behaviour_cloning(model.trainer, "cloning", shown, settings, dynamics), spec)

    def _dynamics(self) -> LatentActionModel | None:
        """Stage 1, where the backbone builds on it. It sees no action."""
        model, preprocessing = self.model, self.videos.preprocessing
        network = network_for(preprocessing, model.settings, model_class(preprocessing, model.settings))
        if model.dynamics or not BACKBONES[network].needs_dynamics or len(self.videos) < FEWEST_TRANSITIONS:
            return model.dynamics
        model.dynamics = learn_actions(model.trainer, self.videos, model.settings)[0][0]
        return model.dynamics
