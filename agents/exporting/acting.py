"""What each kind of agent makes of its frames, without Stable-Baselines3's plumbing."""

import inspect
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from latent_actions.agents.actors import actor_of
from latent_actions.agents.sb3.distributions import distribution_for
from latent_actions.agents.sb3.frozen_clone import FrozenClonePolicy
from latent_actions.agents.sb3.policy import LatentPolicy
from latent_actions.agents.sb3.q_policy import QPolicy
from latent_actions.errors import InputError
from latent_actions.spaces.box import BoxActions
from latent_actions.spaces.discrete import DiscreteActions
from latent_actions.spaces.multi import MultiDiscreteActions

MASKED_LOGIT = -1e8


class Acting(nn.Module):
    """Frames → the action as the environment takes it and, unless that is continuous, the probabilities.

    Attributes:
        sampled: Whether the action is drawn, or is the most likely one.
        masked: Whether it also takes (B, spec.size) action masks, as MaskablePPO does.
    """

    def __init__(self, agent: Any) -> None:
        super().__init__()
        actor, policy = actor_of(agent), getattr(agent, "policy", agent)
        self.networks: Any = policy if isinstance(policy, LatentPolicy | FrozenClonePolicy) else actor
        self.config, self.spec = actor.config, actor.config.actions
        if type(self.spec).to_env not in (DiscreteActions.to_env, BoxActions.to_env, MultiDiscreteActions.to_env):
            raise InputError(f"Actions of the space {self.spec.space} are made in Python, and cannot be exported.")
        self.names = ["action"] if self.spec.continuous else ["action", "probabilities"]
        self.sampled, self.masked = False, "action_masks" in inspect.signature(self.networks.predict).parameters

    def forward(self, frames: Tensor, masks: Tensor | None = None) -> tuple[Tensor, ...]:
        spec, space = self.spec, self.spec.space
        if spec.continuous:
            actions = self._continuous(frames).reshape(-1, *space.shape)
            return (actions.maximum(actions.new_tensor(space.low)).minimum(actions.new_tensor(space.high)),)
        outputs = self._outputs(frames)
        distribution: Any = spec.distribution(outputs if masks is None else outputs.masked_fill(~masks, MASKED_LOGIT))
        probabilities = getattr(distribution, "base_dist", distribution).probs
        first = torch.tensor(getattr(space, "start", 0), device=frames.device)
        chosen = _drawn(probabilities) if self.sampled else probabilities.argmax(-1)
        return chosen.reshape(-1, *space.shape) + first, probabilities

    def _outputs(self, frames: Tensor) -> Tensor:
        networks = self.networks
        if isinstance(networks, QPolicy):
            return self._on_summary(partial(networks.logits, averaged=not self.sampled), frames)
        if isinstance(networks, LatentPolicy):
            return networks.mlp_extractor.forward_actor(frames)[:, : self.spec.size]
        return networks(frames)

    def _continuous(self, frames: Tensor) -> Tensor:
        networks = self.networks
        if isinstance(networks, FrozenClonePolicy):
            return self.spec.nearest(self._on_summary(partial(networks, deterministic=not self.sampled), frames))
        if self.sampled and isinstance(networks, LatentPolicy):  # Fine-tuning has narrowed its noise.
            parameters = networks.mlp_extractor.forward_actor(frames)
            mixture: Any = distribution_for(self.spec).proba_distribution(parameters).distribution
        else:
            mixture = self.spec.distribution(self._outputs(frames))
        if not self.sampled:
            return mixture.mode
        draws = mixture.means + mixture.scales * torch.randn_like(mixture.means)
        return self.spec.nearest(draws.take_along_dim(_drawn(mixture.log_weights.exp())[:, None, None], 1)[:, 0])

    def _on_summary(self, network: Any, frames: Tensor) -> Tensor:
        """As an off-policy agent's networks are run in a replay."""
        with self.networks.on_summaries():
            return network(self.networks.cloning_inputs(frames))


def _drawn(probabilities: Tensor) -> Tensor:
    """An index along the last axis, by Gumbel's trick: argmax p / -log u. Few runtimes have ONNX's Multinomial."""
    return (probabilities / -torch.rand_like(probabilities).clamp(1e-9, 1 - 1e-7).log()).argmax(-1)
