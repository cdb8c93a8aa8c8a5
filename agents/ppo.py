"""PPO that starts from a decoded policy and does not lose it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv

from latent_actions.agents.adapters import refuse_normalised_observations
from latent_actions.agents.policy import LatentPolicy

ROLLOUT = 2048
GENTLE = {"learning_rate": 1e-4, "batch_size": 256, "n_epochs": 5, "target_kl": 0.02}


class LatentPPO(PPO):
    """A PPO for `LatentPolicy`. An untrained critic's advantages are noise, so at first only the critic learns.

    Args:
        critic_warmup_steps: The policy is left as it is until this many steps have been taken. For as many again
            only its sharpness is learned: what is best for a noisy policy is often worse for the greedy one.
        critic_rate_factor: The critic starts from nothing, so its learning rate is this many times the actor's.
    """

    policy: LatentPolicy

    def __init__(
        self, *args: Any, critic_warmup_steps: int = 4 * ROLLOUT, critic_rate_factor: float = 10.0, **kwargs: Any
    ) -> None:
        self.critic_warmup_steps, self.critic_rate_factor = critic_warmup_steps, critic_rate_factor
        self._critic_steps = 0
        super().__init__(*args, **kwargs)

    @classmethod
    def from_pretrained(cls, model: Any, env: GymEnv | str, **ppo_kwargs: Any) -> "LatentPPO":
        """Copy the policy of a decoded `LAPO` into a new agent, with gentler defaults than PPO's."""
        defaults = {**GENTLE, "n_steps": max(8, ROLLOUT // getattr(env, "num_envs", 1))}
        return LatentPolicy.into(cls, model, env, **defaults | ppo_kwargs)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        refuse_normalised_observations(env)
        # Whole returns teach a new critic in one pass what bootstrapping from it would take many to.
        rollout_buffer.gae_lambda = 1.0 if self._warming_up else self.gae_lambda
        return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)

    def train(self) -> None:
        networks, returns = self.policy.mlp_extractor, self.rollout_buffer.returns
        if self._warming_up and self._critic_steps == 0:
            networks.value_mean.fill_(float(returns.mean()))
            networks.value_scale.fill_(float(returns.std()) or 1.0)
        with self._critic_in_its_own_units(), self._actor_held():
            super().train()
        self._critic_steps += returns.size

    @property
    def _warming_up(self) -> bool:
        return self._critic_steps < self.critic_warmup_steps

    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(optimizers)
        self.policy.optimizer.param_groups[1]["lr"] *= self.critic_rate_factor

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
    def _actor_held(self) -> Iterator[None]:
        held = self._critic_steps < 2 * self.critic_warmup_steps
        free = None if self._warming_up else self.policy.mlp_extractor.sharpening
        actor = self.policy.optimizer.param_groups[0]["params"]
        parameters = [p for p in actor if held and p.requires_grad and p is not free]
        for parameter in parameters:
            parameter.requires_grad_(False)
        try:
            yield
        finally:
            for parameter in parameters:
                parameter.requires_grad_(True)
