"""For DQN and QR-DQN: the clone's probabilities, reweighted by action values. Checkpoints record this module's path."""

import torch
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor
from torch.distributions import Categorical

from latent_actions.agents.sb3.frozen_clone import FrozenClonePolicy, Part

LEAST_TEMPERATURE = 1e-3
"""In units of the spread."""


class QNetwork(Part):
    """A value and advantages, so that an action that was seldom tried is taken to be as good as the clone's."""

    def __init__(self, policy: FrozenClonePolicy) -> None:
        super().__init__(policy)
        self.layers = policy.network("qf", (policy.n_quantiles or 1) * (1 + policy.action_size))

    def forward(self, observations: PyTorchObs) -> Tensor:
        """(B, actions), or (B, quantiles, actions)."""
        quantiles, _ = self._quantiles(observations)
        if quantiles.requires_grad:
            means = quantiles.detach().mean(1)
            self.policy.note_spread(means - means.mean(1, keepdim=True))
        return quantiles if self.policy.n_quantiles else quantiles[:, 0]

    def logits(self, observations: PyTorchObs) -> Tensor:
        return self._reweighted(*self._quantiles(observations))

    def _quantiles(self, observations: PyTorchObs) -> tuple[Tensor, Tensor]:
        inputs, cloned = self.policy.inputs(observations)
        outputs = self.layers(inputs).unflatten(1, (-1, 1 + self.policy.action_size))
        value, advantages = outputs[..., :1], outputs[..., 1:]
        usual = (cloned.softmax(1)[:, None] * advantages).sum(2, keepdim=True)
        return self.policy.values(value + advantages - usual), cloned

    def _reweighted(self, quantiles: Tensor, cloned: Tensor) -> Tensor:
        """π ∝ clone · exp(Q / temperature) has the most value, less temperature · KL(π ‖ clone)."""
        if not self.policy.spread:
            return cloned
        values = quantiles.mean(1)
        temperature = self.policy.kl_coef.clamp(min=LEAST_TEMPERATURE) * self.policy.spread
        return cloned + (values - values.mean(1, keepdim=True)) / temperature


class TargetQNetwork(QNetwork):
    """Gives every action the value of the policy's own, so that the algorithm's maximum evaluates that policy."""

    def forward(self, observations: PyTorchObs) -> Tensor:
        quantiles, cloned = self._quantiles(observations)
        greedy = self._reweighted(quantiles, cloned).argmax(1)
        chosen = quantiles.take_along_dim(greedy[:, None, None], 2).expand_as(quantiles)
        return chosen if self.policy.n_quantiles else chosen[:, 0]


class QPolicy(FrozenClonePolicy):
    """It starts with exactly the clone's probabilities, and ends greedy in its values once the penalty has faded."""

    quantile_net = property(lambda self: self.q_net)
    quantile_net_target = property(lambda self: self.q_net_target)

    def _build(self, learning_rate: float) -> None:
        self.q_net, self.q_net_target = QNetwork(self), TargetQNetwork(self)
        self.q_net_target.start_as_target_of(self.q_net)
        self.optimizer = self._optimizer(self.q_net, learning_rate)

    @torch.no_grad()
    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        logits = self.q_net.logits(observation)
        chosen = logits.argmax(1) if deterministic else Categorical(logits=logits, validate_args=False).sample()
        return chosen + int(self.clone.config.first_action)
