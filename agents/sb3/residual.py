"""For SAC, TD3 and TQC: the clone's action plus a learned residual. Checkpoints record this module's path."""

import math
from functools import partial
from typing import Any

import torch
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from latent_actions.agents.sb3.frozen_clone import FrozenClonePolicy, Part
from latent_actions.agents.sb3.presets import NOISE
from latent_actions.nn.layers import without_gradients

LOG_NOISE_RANGE = 2.0
"""How far the noise's logarithm can move from where it starts."""
CRITIC_UNIT = 3 * NOISE


class ResidualActor(Part):
    """a = clip(clone + NOISE · (shift + exp(log_scale) · ε), -1, 1), with ε standard normal."""

    policy: "ResidualPolicy"

    def __init__(self, policy: FrozenClonePolicy) -> None:
        super().__init__(policy)
        self.layers = policy.network("pi", 2 * policy.action_size)

    def forward(self, observations: PyTorchObs) -> Tensor:
        return _clipped(self._gaussian(observations)[0])

    def action_log_prob(self, observations: PyTorchObs) -> tuple[Tensor, Tensor]:
        """The density is that of the action before clipping."""
        mean, log_std = self._gaussian(observations)
        noise = torch.randn_like(mean)
        log_prob = -(log_std + noise.square() / 2 + math.log(2 * math.pi) / 2).sum(1)
        return _clipped(mean + log_std.exp() * noise), log_prob

    def _gaussian(self, observations: PyTorchObs) -> tuple[Tensor, Tensor]:
        inputs, cloned = self.policy.inputs(observations)
        shift, unbounded = self.layers(inputs).chunk(2, 1)
        log_scale = LOG_NOISE_RANGE * (unbounded / LOG_NOISE_RANGE).tanh()
        if shift.requires_grad:
            shift.register_hook(self.policy.note_update)
            # The slopes of KL(N(shift, scale) ‖ N(0, 1)), added to the algorithm's loss from outside it.
            shift.register_hook(partial(self._penalised, shift.detach()))
            log_scale.register_hook(partial(self._penalised, (2 * log_scale.detach()).expm1()))
        return cloned + NOISE * shift, math.log(NOISE) + log_scale

    def _penalised(self, slope: Tensor, gradient: Tensor) -> Tensor:
        return gradient + self.policy.kl_coef * self.policy.spread * slope / len(slope)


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

    def note_update(self, gradient: Tensor) -> None:
        """Called from the actor's backward pass, so that it also works under an algorithm that knows nothing of us."""
        self.note_spread(gradient * len(gradient))
        for average, latest in zip(self.average_actor.parameters(), self.actor.parameters(), strict=True):
            average.lerp_(latest.detach(), self.averaging_rate)

    def _build(self, learning_rate: float) -> None:
        self.actor, self.critic, self.critic_target = ResidualActor(self), Critics(self), Critics(self)
        self.average_actor = ResidualActor(self)
        self.average_actor.start_as_target_of(self.actor)
        self.critic_target.start_as_target_of(self.critic)
        for network in (self.actor, self.critic):
            network.optimizer = self._optimizer(network, learning_rate)

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        return self.average_actor(observation) if deterministic else self._explore(observation)

    def _explore(self, observation: PyTorchObs) -> Tensor:
        return self.actor.action_log_prob(observation)[0]

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """An agent that was stored with no average acts by its actor."""
        for name in self.actor.state_dict():
            if (latest := state_dict.get(f"{prefix}actor.{name}")) is not None:
                state_dict.setdefault(f"{prefix}average_actor.{name}", latest)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class DeterministicResidualPolicy(ResidualPolicy):
    """TD3's, which explores by the algorithm's `action_noise`."""

    def _build(self, learning_rate: float) -> None:
        super()._build(learning_rate)
        self.actor_target = ResidualActor(self)
        self.actor_target.start_as_target_of(self.actor)

    def _explore(self, observation: PyTorchObs) -> Tensor:
        return self.actor(observation)
