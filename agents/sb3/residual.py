"""For SAC, TD3 and TQC: the clone's action plus a learned residual. Checkpoints record this module's path."""

import math

import torch
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from latent_actions.agents.imitation.relabelling import cloning_loss
from latent_actions.agents.sb3.defaults import NOISE
from latent_actions.agents.sb3.frozen_clone import FrozenClonePolicy, Part
from latent_actions.nn.layers import without_gradients

LOG_NOISE_RANGE = 2.0
"""How far the noise's logarithm can move from where it starts."""
CRITIC_UNIT = 3 * NOISE


class ResidualActor(Part):
    """a = clip(clone + NOISE · (shift + exp(log_scale) · ε), -1, 1), with ε standard normal."""

    def __init__(self, policy: FrozenClonePolicy) -> None:
        super().__init__(policy)
        self.layers = policy.network("pi", 2 * policy.action_size)

    def forward(self, observations: PyTorchObs) -> Tensor:
        return _clipped(self.unclipped(observations)[0])

    def action_log_prob(self, observations: PyTorchObs) -> tuple[Tensor, Tensor]:
        """The density is that of the action before clipping."""
        mean, unbounded = self.unclipped(observations)
        log_std = math.log(NOISE) + LOG_NOISE_RANGE * (unbounded / LOG_NOISE_RANGE).tanh()
        noise = torch.randn_like(mean)
        log_prob = -(log_std + noise.square() / 2 + math.log(2 * math.pi) / 2).sum(1)
        return _clipped(mean + log_std.exp() * noise), log_prob

    def unclipped(self, observations: PyTorchObs) -> tuple[Tensor, Tensor]:
        """The mean action, and what sets the noise."""
        inputs, cloned = self.policy.inputs(observations)
        shift, unbounded = self.layers(inputs).chunk(2, 1)
        return cloned + (1 - (1 - NOISE) * self.policy.trust) * shift, unbounded


def _clipped(actions: Tensor) -> Tensor:
    """Beyond a bound the gradient still leads back, so an action that is at its limit can leave it."""
    if not actions.requires_grad:
        return actions.clamp(-1, 1)
    beyond = actions.detach() - actions.detach().clamp(-1, 1)
    clipped = actions - beyond
    clipped.register_hook(lambda gradient: gradient * (gradient * beyond >= 0))
    return clipped


class Critics(Part):
    """They take an action as its difference from the clone's, which is all that the state does not tell them."""

    def __init__(self, policy: FrozenClonePolicy) -> None:
        super().__init__(policy)
        self.n_critics, n_outputs = policy.n_critics, policy.n_quantiles or 1
        self.quantiles_total = self.n_critics * n_outputs
        self.q_networks = nn.ModuleList(
            policy.network("qf", n_outputs, policy.action_size) for _ in range(self.n_critics)
        )

    def forward(self, observations: PyTorchObs, actions: Tensor) -> Tensor | list[Tensor]:
        values = self._values(observations, actions, self.n_critics)
        return torch.stack(values, 1) if self.policy.n_quantiles else values

    def q1_forward(self, observations: PyTorchObs, actions: Tensor) -> Tensor:
        return self._values(observations, actions, 1)[0]

    def _values(self, observations: PyTorchObs, actions: Tensor, count: int) -> list[Tensor]:
        inputs, cloned = self.policy.inputs(observations)
        inputs = torch.cat([inputs, (actions - cloned) / CRITIC_UNIT], 1)
        with without_gradients(self.parameters() if actions.requires_grad else ()):  # The actor's update needs none.
            return [self.policy.values(network(inputs)) for network in list(self.q_networks)[:count]]


class ResidualPolicy(FrozenClonePolicy):
    """SAC's and TQC's. Its greedy action starts as the clone's, and is that of the actor's moving average."""

    average_actor: ResidualActor

    def cloning_loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        with self.on_summaries():
            loss = cloning_loss(self.clone.config.actions, self.actor.unclipped(inputs)[0], labels)
        return loss + self.sparsity(self.actor.layers)

    def value_differences(self, observations: PyTorchObs) -> Tensor:
        """The slope of the value in each part of the action."""
        actions = self.actor(observations).detach().requires_grad_()
        return torch.autograd.grad(self.critic.q1_forward(observations, actions).mean(1).sum(), actions)[0]

    def _build(self, learning_rate: float) -> None:
        self.actor, self.critic, self.critic_target = ResidualActor(self), Critics(self), Critics(self)
        self.critic_target.start_as_target_of(self.critic)
        for network in (self.actor, self.critic):
            network.optimizer = self._optimizer(network, learning_rate)
        self._keep_average_of("actor")

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        return self.average_actor(observation) if deterministic else self._explore(observation)

    def _explore(self, observation: PyTorchObs) -> Tensor:
        return self.actor.action_log_prob(observation)[0]


class DeterministicResidualPolicy(ResidualPolicy):
    """TD3's, which explores by the algorithm's `action_noise`."""

    def _build(self, learning_rate: float) -> None:
        super()._build(learning_rate)
        self.actor_target = ResidualActor(self)
        self.actor_target.start_as_target_of(self.actor)

    def _explore(self, observation: PyTorchObs) -> Tensor:
        return self.actor(observation)
