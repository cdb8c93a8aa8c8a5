"""For sb3-contrib's MaskablePPO. Checkpoints record this module's path."""

from typing import Any

from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import (
    MaskableCategoricalDistribution,
    MaskableMultiCategoricalDistribution,
    make_masked_proba_distribution,
)
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule

from latent_actions.agents.sb3.distributions import Numbered
from latent_actions.agents.sb3.policy import LatentPolicy


class NumberedCategorical(Numbered, MaskableCategoricalDistribution):
    pass


class NumberedMultiCategorical(Numbered, MaskableMultiCategoricalDistribution):
    pass


class MaskableLatentPolicy(MaskableActorCriticPolicy, LatentPolicy):  # type: ignore[misc]
    """It is built as the one, and acts as the other."""

    __init__ = LatentPolicy.__init__

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return LatentPolicy._get_constructor_parameters(self)

    def _build(self, lr_schedule: Schedule) -> None:
        LatentPolicy._build(self, lr_schedule)
        space, first = self.action_space, self.actor.config.first_action
        if isinstance(space, spaces.Discrete):
            self.action_dist = NumberedCategorical(int(space.n), first)
        elif isinstance(space, spaces.MultiDiscrete):
            self.action_dist = NumberedMultiCategorical(space.nvec.tolist(), first)
        else:
            self.action_dist = make_masked_proba_distribution(space)
