"""PPO that starts from a decoded policy."""

from contextlib import nullcontext
from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv

from latent_actions.agents.sb3.feature_cache import FeatureCache
from latent_actions.agents.sb3.on_policy import OnPolicyWarmStart
from latent_actions.agents.sb3.policy import LatentPolicy


class LatentPPO(OnPolicyWarmStart, PPO):
    """A PPO for `LatentPolicy`, with the warm start. It runs the frozen part of a backbone only once for each step."""

    _cache: FeatureCache | None = None

    @classmethod
    def from_pretrained(cls, model: Any, env: GymEnv | str, **options: Any) -> "LatentPPO":
        """Copy the policy of a decoded `LAPO` into a new agent. The `options` are those of `LatentPolicy.into`."""
        return LatentPolicy.into(cls, model, env, **options)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        self._cache = FeatureCache.of(self.policy, rollout_buffer)
        with self._cache.recording() if self._cache else nullcontext():
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)

    def train(self) -> None:
        buffer = self.rollout_buffer
        try:
            with self._cache.replaying() if self._cache else nullcontext(buffer) as self.rollout_buffer:
                super().train()
        finally:
            self.rollout_buffer, self._cache = buffer, None

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "warm_start_of", "_cache"]
