"""For DQN and QR-DQN: the cloned probabilities, reweighted by action values. Checkpoints record this module's path."""

import torch
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor
from torch.distributions import Categorical

from latent_actions.agents.imitation.relabelling import cloning_loss
from latent_actions.agents.sb3.frozen_clone import FrozenClonePolicy, Part

LEAST_TEMPERATURE = 1e-3
"""In units of the spread."""
SMOOTHING = 0.02
"""Of the labels, so that the values can overrule any of them."""


class QNetwork(Part):
    """A value and advantages, so that an action that was seldom tried is taken to be as good as the clone's."""

    policy: "QPolicy"

    def __init__(self, policy: FrozenClonePolicy) -> None:
        super().__init__(policy)
        self.layers = policy.network("qf", (policy.n_quantiles or 1) * (1 + policy.action_size))

    def forward(self, observations: PyTorchObs) -> Tensor:
        """(B, actions), or (B, quantiles, actions)."""
        quantiles = self.quantiles(*self.policy.inputs(observations))
        return quantiles if self.policy.n_quantiles else quantiles[:, 0]

    def quantiles(self, inputs: Tensor, cloned: Tensor) -> Tensor:
        outputs = self.layers(inputs).unflatten(1, (-1, 1 + self.policy.action_size))
        value, advantages = outputs[..., :1], outputs[..., 1:]
        usual = (cloned.softmax(1)[:, None] * advantages).sum(2, keepdim=True)
        return self.policy.values(value + advantages - usual)


class TargetQNetwork(QNetwork):
    """Gives every action the value of the policy's own, so that the algorithm's maximum evaluates that policy."""

    def forward(self, observations: PyTorchObs) -> Tensor:
        inputs = self.policy.inputs(observations)
        quantiles = self.quantiles(*inputs)
        greedy = self.policy.reweighted(self.policy.prior(*inputs), quantiles).argmax(1)
        chosen = quantiles.take_along_dim(greedy[:, None, None], 2).expand_as(quantiles)
        return chosen if self.policy.n_quantiles else chosen[:, 0]


class Prior(Part):
    """The clone's logits, and a correction that only the cloning loss trains."""

    def __init__(self, policy: FrozenClonePolicy) -> None:
        super().__init__(policy)
        self.layers = policy.network("pi", policy.action_size)

    def forward(self, inputs: Tensor, cloned: Tensor) -> Tensor:
        return cloned + self.layers(inputs)


class QPolicy(FrozenClonePolicy):
    """It starts with exactly the clone's probabilities. Its greedy action is that of its networks' moving averages."""

    average_q_net: QNetwork
    average_prior: Prior
    quantile_net = property(lambda self: self.q_net)
    quantile_net_target = property(lambda self: self.q_net_target)

    def logits(self, observations: PyTorchObs, averaged: bool) -> Tensor:
        prior, values = (self.average_prior, self.average_q_net) if averaged else (self.prior, self.q_net)
        inputs = self.inputs(observations)
        return self.reweighted(prior(*inputs), values.quantiles(*inputs))

    def reweighted(self, prior: Tensor, quantiles: Tensor) -> Tensor:
        """π ∝ prior · exp(Q / temperature) has the most value, less temperature · KL(π ‖ prior)."""
        if not self.spread:
            return prior
        values = quantiles.mean(1)
        temperature = self.kl_coef.clamp(min=LEAST_TEMPERATURE) * self.spread
        return prior + (values - values.mean(1, keepdim=True)) / temperature

    def cloning_loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        with self.on_summaries():
            smoothed = (1 - SMOOTHING) * labels + SMOOTHING / self.action_size
            return cloning_loss(self.clone.config.actions, self.prior(*self.inputs(inputs)), smoothed)

    @torch.no_grad()
    def value_differences(self, observations: PyTorchObs) -> Tensor:
        values = self.q_net.quantiles(*self.inputs(observations)).mean(1)
        return values - values.mean(1, keepdim=True)

    def _build(self, learning_rate: float) -> None:
        self.q_net, self.q_net_target, self.prior = QNetwork(self), TargetQNetwork(self), Prior(self)
        self.q_net_target.start_as_target_of(self.q_net)
        self.optimizer = self.q_net.optimizer = self._optimizer(self.q_net, learning_rate)
        self.prior.optimizer = self._optimizer(self.prior, learning_rate)
        self._keep_average_of("q_net")
        self._keep_average_of("prior")

    @torch.no_grad()
    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        logits = self.logits(observation, averaged=deterministic)
        chosen = logits.argmax(1) if deterministic else Categorical(logits=logits, validate_args=False).sample()
        return chosen + int(self.clone.config.first_action)
