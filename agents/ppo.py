"""PPO that starts from a decoded policy and does not lose it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv

from latent_actions.agents.adapters import refuse_normalised_observations
from latent_actions.agents.policy import ActorCritic, LatentPolicy
from latent_actions.training.divergence import diverged, is_sound

ROLLOUT = 2048
# Whole returns (λ = 1) keep a young critic's blind spots out of the advantages.
DEFAULTS = {"learning_rate": 3e-4, "batch_size": 256, "n_epochs": 5, "target_kl": 0.02, "gae_lambda": 1.0}
CRITIC_RATE, SHARPENING_RATE = 3.0, 20.0
"""As multiples of the learning rate."""
LEAST_BOLDNESS = 0.02
CONFIRMED, DOUBTED = 1.75, 0.75


class LatentPPO(PPO):
    """A PPO for `LatentPolicy`, which changes a good policy only as fast as the evidence warrants.

    Args:
        critic_warmup_steps: An untrained critic's advantages are noise, so for this many steps only the critic learns.
        cautious: For as many steps again the policy may only sharpen, since what is best for a noisy policy is
            often worse for the greedy one. After that its learning rate starts at a fiftieth of `learning_rate`,
            doubles when a fresh rollout confirms the last update, and halves when it does not. Near an optimum
            PPO's updates are mostly noise, and this keeps them small.
    """

    policy: LatentPolicy

    def __init__(
        self, *args: Any, critic_warmup_steps: int = 2 * ROLLOUT, cautious: bool = True, **kwargs: Any
    ) -> None:
        self.critic_warmup_steps, self.cautious = critic_warmup_steps, cautious
        self._critic_steps, self._boldness = 0, LEAST_BOLDNESS
        self._before_update: ActorCritic | None = None
        super().__init__(*args, **kwargs)

    @classmethod
    def from_pretrained(cls, model: Any, env: GymEnv | str, **ppo_kwargs: Any) -> "LatentPPO":
        """Copy the policy of a decoded `LAPO` into a new agent, with defaults that suit fine-tuning."""
        defaults = {**DEFAULTS, "n_steps": max(8, ROLLOUT // getattr(env, "num_envs", 1))}
        return LatentPolicy.into(cls, model, env, **defaults | ppo_kwargs)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        refuse_normalised_observations(env)
        return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)

    def train(self) -> None:
        networks, returns = self.policy.mlp_extractor, self.rollout_buffer.returns
        if self._critic_steps == 0 and self.critic_warmup_steps:
            networks.value_mean.fill_(float(returns.mean()))
            networks.value_scale.fill_(float(returns.std()) or 1.0)
        actor, _, sharpening = (group["params"] for group in self.policy.optimizer.param_groups)
        held = []
        if self._critic_steps < self.critic_warmup_steps:
            held = actor + sharpening
        elif self.cautious and self._critic_steps < 2 * self.critic_warmup_steps:
            held = actor
        elif self.cautious:
            self._adapt_boldness()
        with self._critic_in_its_own_units(), _without_gradients(held), self._stopping_at_nan():
            super().train()
        self._critic_steps += returns.size

    def _adapt_boldness(self) -> None:
        if self._before_update is not None:
            evidence = self._evidence_for_last_update(self._before_update)
            factor = 2.0 if evidence > CONFIRMED else 0.5 if evidence < DOUBTED else 1.0
            self._boldness = float(np.clip(self._boldness * factor, LEAST_BOLDNESS, 1))
            self.logger.record("train/evidence", evidence)
        self.logger.record("train/boldness", self._boldness)
        self._before_update = copy.deepcopy(self.policy.mlp_extractor)

    @torch.no_grad()
    def _evidence_for_last_update(self, before: ActorCritic) -> float:
        """How many standard errors above zero is the advantage of the actions that the last update favoured?"""
        before.sharpening.copy_(self.policy.mlp_extractor.sharpening)
        batches = list(self.rollout_buffer.get(self.batch_size))
        log_ratios = []
        for batch in batches:
            logits = before.forward_actor(self.policy.extract_features(batch.observations))  # type: ignore[arg-type]
            log_ratios.append(logits.log_softmax(1).gather(1, batch.actions.long())[:, 0] - batch.old_log_prob)
        advantages = torch.cat([batch.advantages for batch in batches])
        gains = (advantages.mean() - advantages) * torch.cat(log_ratios).expm1()
        return (gains.sum() / (gains.norm() + 1e-12)).item()

    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(optimizers)
        if self.cautious:
            rates = (self._boldness, CRITIC_RATE, SHARPENING_RATE)
            for group, rate in zip(self.policy.optimizer.param_groups, rates, strict=True):
                group["lr"] *= rate

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_before_update"]

    @contextmanager
    def _stopping_at_nan(self) -> Iterator[None]:
        failure = None
        try:
            yield
        except ValueError as error:  # What torch's distributions make of NaN logits, one batch later.
            if is_sound(self.policy):
                raise
            failure = error
        if failure or not is_sound(self.policy):
            cure = "look for extreme rewards or observations, or try another seed"
            raise diverged(f"The loss of PPO became nan at step {self.num_timesteps}", cure) from failure

    @contextmanager
    def _critic_in_its_own_units(self) -> Iterator[None]:
        """Gradients are clipped together, so large returns would otherwise drown the actor's."""
        given = self.vf_coef
        self.vf_coef = given / self.policy.mlp_extractor.value_scale.item() ** 2
        try:
            yield
        finally:
            self.vf_coef = given


@contextmanager
def _without_gradients(parameters: list[torch.nn.Parameter]) -> Iterator[None]:
    trainable = [parameter for parameter in parameters if parameter.requires_grad]
    for parameter in trainable:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in trainable:
            parameter.requires_grad_(True)
