"""PPO that starts from a decoded policy and does not lose it."""

import copy
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from latent_actions.agents.actors import actor_of, model_of
from latent_actions.agents.sb3.distributions import log_probabilities
from latent_actions.agents.sb3.feature_cache import FeatureCache
from latent_actions.agents.sb3.on_policy import OnPolicyWarmStart
from latent_actions.agents.sb3.policy import ActorCritic, LatentPolicy
from latent_actions.agents.sb3.presets import ROLLOUT, ppo_settings, preset_for
from latent_actions.agents.sb3.refitting import own_steps
from latent_actions.agents.sb3.validation import KeepBest
from latent_actions.errors import require_at_least
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.model import learned_by
from latent_actions.storage.resuming import checkpointing
from latent_actions.training import Trainer

CRITIC_RATE, SHARPENING_RATE = 3.0, 20.0
"""As multiples of the learning rate."""
LEAST_LR_SCALE = 0.02
CONFIRMED, DOUBTED = 1.75, 0.75
STORED_AS = {"pull": "kl_coef", "pull_steps": "kl_decay_steps", "_boldness": "_lr_scale"}
"""What a checkpoint of the first release calls these attributes."""


class LatentPPO(OnPolicyWarmStart, PPO):
    """A PPO for `LatentPolicy`, which changes a good policy only as fast as the evidence warrants.

    Args:
        critic_warmup_steps: An untrained critic's advantages are noise, so for this many steps only the critic learns.
        cautious: For as many steps again the policy may only sharpen, since what is best for a noisy policy is
            often worse for the greedy one. After that its learning rate starts at a fiftieth of `learning_rate`,
            doubles when a fresh rollout confirms the last update, and halves when it does not. Near an optimum
            PPO's updates are mostly noise, and this keeps them small.
        normalise_rewards: Divide the rewards by the running deviation of the returns, as `VecNormalize` does.
        kl_coef: The weight in the loss of the KL divergence from the policy as it was after the warm-up.
        kl_decay_steps: The KL penalty fades to nothing over this many steps.
        refit_steps: For this many steps, refit the decoder on each rollout. It needs the inverse dynamics model, which
            `from_pretrained` takes from a `LAPO` or a run folder.
        validate_every: So many steps apart, play 16 episodes in the training environment, and end `learn` with the
            policy that did best, be it the first. `validation_steps` counts them, and `num_timesteps` does not.
    """

    stored_counters = OnPolicyWarmStart.stored_counters | {"boldness": "_lr_scale"}
    stored_counters |= {"best_return": "best_return", "validation_steps": "validation_steps"}
    stored_networks = OnPolicyWarmStart.stored_networks | {"before_update": "_before_update", "best": "best_networks"}

    def __init__(
        self,
        *args: Any,
        critic_warmup_steps: int = 2 * ROLLOUT,
        cautious: bool = True,
        normalise_rewards: bool = False,
        kl_coef: float = 0.0,
        kl_decay_steps: int = 200_000,
        refit_steps: int = 0,
        validate_every: int = 0,
        **kwargs: Any,
    ) -> None:
        require_at_least(0, refit_steps=refit_steps, validate_every=validate_every)
        self.validate_every, self.validation_steps, self.best_return = validate_every, 0, 0.0
        self.best_networks: ActorCritic | None = None
        self.cautious, self.normalise_rewards, self.refit_steps = cautious, normalise_rewards, refit_steps
        self._lr_scale = LEAST_LR_SCALE
        self._before_update: ActorCritic | None = None
        self._inverse_model: LatentActionModel | None = None
        self._cache: FeatureCache | None = None
        self._returns_seen = RunningMeanStd()
        self._normaliser: VecNormalize | None = None
        super().__init__(
            *args, critic_warmup_steps=critic_warmup_steps, kl_coef=kl_coef, kl_decay_steps=kl_decay_steps, **kwargs
        )

    @classmethod
    def from_pretrained(
        cls,
        model: Any,
        env: GymEnv | str,
        *,
        preset: str = "auto",
        env_kwargs: Mapping[str, Any] | None = None,
        n_envs: int = 1,
        **ppo_kwargs: Any,
    ) -> "LatentPPO":
        """Copy the policy of a decoded `LAPO` into a new agent, with the `preset`'s settings where none are given.

        Args:
            preset: "cautious", "bold", "procgen" or "procgen-bold". By default, the one that suits the backbone.
            env_kwargs, n_envs: The settings of an `env` that is given by name, and how many copies of it to make.
        """
        actor = actor_of(model)
        given = ppo_kwargs.get("policy_kwargs") or {}
        defaults = ppo_settings(
            preset_for(actor.config.network, preset), getattr(env, "num_envs", n_envs), given.get("freeze_trunk", True)
        )
        options = defaults | ppo_kwargs | {"policy_kwargs": defaults.get("policy_kwargs", {}) | given}
        agent = LatentPolicy.into(cls, actor, env, env_kwargs=env_kwargs, n_envs=n_envs, **options)
        agent.refit_with(model)
        return agent

    def refit_with(self, source: Any) -> None:
        """Take the inverse dynamics model that `refit_steps` needs from `source`, if that holds one."""
        if self.refit_steps and self.policy.actor.decoder is not None and (model := model_of(source)):
            self._inverse_model = copy.deepcopy(learned_by(model).require_dynamics("refit_steps")).to(self.device)

    @property
    def past_warmup(self) -> bool:
        """Whether an update has been allowed to change the policy."""
        return self._critic_steps > self.critic_warmup_steps

    def training_state(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        counters, tensors = super().training_state()
        if self.normalise_rewards:
            counters["returns_seen"] = {name: float(value) for name, value in vars(self._returns_seen).items()}
        return counters, tensors

    def load_training_state(self, counters: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        super().load_training_state(counters, tensors)
        for name, value in counters.get("returns_seen", {}).items():
            setattr(self._returns_seen, name, np.float64(value))

    def _setup_model(self) -> None:
        for stored in STORED_AS.keys() & vars(self).keys():  # `load` has just put a checkpoint's attributes there.
            setattr(self, STORED_AS[stored], vars(self).pop(stored))
        super()._setup_model()

    def _init_callback(self, callback: MaybeCallback, progress_bar: bool = False) -> BaseCallback:
        given = super()._init_callback(callback, progress_bar)
        return super()._init_callback([KeepBest(), given]) if self.validate_every else given

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        self._cache = FeatureCache.of(self.policy, rollout_buffer)
        with self._cache.recording() if self._cache else nullcontext():
            return super().collect_rollouts(self._normalised(env), callback, rollout_buffer, n_rollout_steps)

    def train(self) -> None:
        buffer, own, cache = self.rollout_buffer, None, self._cache
        if self._inverse_model and self._critic_steps < self.refit_steps:
            own = own_steps(self.policy, self._inverse_model, buffer, cache.features if cache else None)
        try:
            with cache.replaying() if cache else nullcontext(buffer) as self.rollout_buffer:
                if self.cautious and self._critic_steps >= 2 * self.critic_warmup_steps:
                    self._adapt_lr_scale()
                super().train()
        finally:
            self.rollout_buffer, self._cache = buffer, None
        # Only now, so that the policy that was updated is the one that acted.
        for networks in (self.policy.mlp_extractor, self._cloned):
            if own and networks and networks.actor.decoder:
                trainer = Trainer(self._critic_steps, self.device)
                with checkpointing(None):
                    networks.actor.decoder.refit(trainer, own.features, own.latents, own.actions)

    def _normalised(self, env: VecEnv) -> VecEnv:
        """The statistics belong to the agent, so that they are saved with it."""
        if not self.normalise_rewards or getattr(unwrap_vec_normalize(env), "norm_reward", False):
            return env
        if self._normaliser is None or self._normaliser.venv is not env:
            self._normaliser = VecNormalize(env, norm_obs=False, gamma=self.gamma)
        self._normaliser.ret_rms = self._returns_seen
        return self._normaliser

    def _held(self) -> list[torch.nn.Parameter]:
        if self.cautious and self.critic_warmup_steps <= self._critic_steps < 2 * self.critic_warmup_steps:
            return self.policy.optimizer.param_groups[0]["params"]
        return super()._held()

    def _logits_of(self, cloned: ActorCritic) -> Callable[[Any], torch.Tensor]:
        return self._cache.once(cloned.forward_actor) if self._cache else cloned.forward_actor

    def _adapt_lr_scale(self) -> None:
        if self._before_update is not None:
            evidence = self._evidence_for_last_update(self._before_update)
            factor = 2.0 if evidence > CONFIRMED else 0.5 if evidence < DOUBTED else 1.0
            self._lr_scale = float(np.clip(self._lr_scale * factor, LEAST_LR_SCALE, 1))
            self.logger.record("train/evidence", evidence)
        self.logger.record("train/lr_scale", self._lr_scale)
        self._before_update = copy.deepcopy(self.policy.mlp_extractor)

    @torch.no_grad()
    def _evidence_for_last_update(self, before: ActorCritic) -> float:
        """How many standard errors above zero is the advantage of the actions that the last update favoured?"""
        before.sharpening.copy_(self.policy.mlp_extractor.sharpening)
        batches = list(self.rollout_buffer.get(self.batch_size))
        log_ratios = []
        for batch in batches:
            logits = before.forward_actor(self.policy.extract_features(batch.observations))
            log_ratios.append(log_probabilities(before.actor.config, logits, batch.actions) - batch.old_log_prob)
        advantages = torch.cat([batch.advantages for batch in batches])
        gains = (advantages.mean() - advantages) * torch.cat(log_ratios).expm1()
        return (gains.sum() / (gains.norm() + 1e-12)).item()

    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(optimizers)
        if self.cautious:
            rates = (self._lr_scale, CRITIC_RATE, SHARPENING_RATE)
            for group, rate in zip(self.policy.optimizer.param_groups, rates, strict=True):
                group["lr"] *= rate

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "warm_start_of", "_inverse_model", "_cache", "_normaliser"]
