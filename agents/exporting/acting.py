"""What each kind of agent makes of its frames, without Stable-Baselines3's plumbing."""

from typing import Any

import torch
from torch import Tensor, nn

from latent_actions.agents.actors import actor_of
from latent_actions.agents.sb3.frozen_clone import FrozenClonePolicy
from latent_actions.agents.sb3.policy import LatentPolicy
from latent_actions.agents.sb3.q_policy import QPolicy
from latent_actions.errors import InputError
from latent_actions.spaces.box import BoxActions
from latent_actions.spaces.discrete import DiscreteActions
from latent_actions.spaces.multi import MultiDiscreteActions


class Acting(nn.Module):
    """Frames → the greedy action as the environment takes it and, unless that is continuous, the probabilities."""

    def __init__(self, agent: Any) -> None:
        super().__init__()
        actor, policy = actor_of(agent), getattr(agent, "policy", agent)
        self.networks: Any = policy if isinstance(policy, LatentPolicy | FrozenClonePolicy) else actor
        self.config, self.spec = actor.config, actor.config.actions
        if type(self.spec).to_env not in (DiscreteActions.to_env, BoxActions.to_env, MultiDiscreteActions.to_env):
            raise InputError(f"Actions of the space {self.spec.space} are made in Python, and cannot be exported.")
        self.names = ["action"] if self.spec.continuous else ["action", "probabilities"]

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        spec, space = self.spec, self.spec.space
        if spec.continuous:
            actions = self._continuous(frames).reshape(-1, *space.shape)
            return (actions.maximum(actions.new_tensor(space.low)).minimum(actions.new_tensor(space.high)),)
        distribution: Any = spec.distribution(self._outputs(frames))
        probabilities = getattr(distribution, "base_dist", distribution).probs
        first = torch.tensor(getattr(space, "start", 0), device=frames.device)
        return probabilities.argmax(-1).reshape(-1, *space.shape) + first, probabilities

    def _outputs(self, frames: Tensor) -> Tensor:
        networks = self.networks
        if isinstance(networks, QPolicy):
            return self._on_summary(networks.q_net.logits, frames)
        if isinstance(networks, LatentPolicy):
            return networks.mlp_extractor.forward_actor(frames)[:, : self.spec.size]
        return networks(frames)

    def _continuous(self, frames: Tensor) -> Tensor:
        if isinstance(self.networks, FrozenClonePolicy):
            return self.spec.nearest(self._on_summary(self.networks.average_actor, frames))
        return self.spec.distribution(self._outputs(frames)).mode

    def _on_summary(self, network: Any, frames: Tensor) -> Tensor:
        """As an off-policy agent's networks are run in a replay."""
        self.networks.replaying = True
        try:
            return network(self.networks.summary_of(frames))
        finally:
            self.networks.replaying = False
