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
from latent_actions.agents.methods.exploration import steps_to_explore
from latent_actions.data import Trajectories
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.dynamics.selection import FEWEST_TRANSITIONS, learn_actions, model_class
from latent_actions.lapo.model import LAPO
from latent_actions.lapo.policies import BACKBONES
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, network_for, states_of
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

    @abstractmethod
    def learn(self) -> Actor: ...

    @property
    def own_steps(self) -> int:
        """How many steps `learn` takes in the environment."""
        return 0

    @property
    def explore_steps(self) -> int:
        """How many it is allowed in place of labels."""
        if self.labelled is not None or self.action_space is None:
            return 0
        return steps_to_explore(self.settings.explore_steps, action_spec(self.action_space))

    @cached_property
    def known(self) -> Labels:
        assert self.labelled is not None
        return Labels.of(self.labelled, self.action_space, self.model.device)

    def clone(self, data: Trajectories, rows: np.ndarray, actions: Tensor, spec: ActionSpec) -> Actor:
        """Behaviour cloning of `actions` in these `rows`, with the very network and training that LAPO gets."""
        model = self.model
        shown = Demonstrations(states_of(data, model.settings, model.device), rows, actions, spec)
        return Actor.of(behaviour_cloning(model.trainer, "cloning", shown, model.settings, self._dynamics()), spec)

    def _dynamics(self) -> LatentActionModel | None:
        """Stage 1, where the backbone builds on it. It sees no action."""
        model, preprocessing = self.model, self.videos.preprocessing
        network = network_for(preprocessing, model.settings, model_class(preprocessing, model.settings))
        if model.dynamics or not BACKBONES[network].needs_dynamics or len(self.videos) < FEWEST_TRANSITIONS:
            return model.dynamics
        return learn_actions(model.trainer, self.videos, model.settings)
