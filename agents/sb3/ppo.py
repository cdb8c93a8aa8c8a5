"""PPO that starts from a decoded policy and does not lose it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from latent_actions.agents.sb3.feature_cache import Replay
from latent_actions.agents.sb3.kl_penalty import pulled
from latent_actions.agents.sb3.policy import ActorCritic, LatentPolicy
from latent_actions.agents.sb3.presets import ROLLOUT, Preset, ppo_settings
from latent_actions.agents.sb3.refitting import own_steps
from latent_actions.agents.wrappers.adapters import model_of, refuse_normalised_observations
from latent_actions.errors import require_at_least
from latent_actions.lapo.dynamics.base import ActionModel
from latent_actions.storage.resuming import checkpointing
from latent_actions.training import Trainer
from latent_actions.training.divergence import diverged, is_sound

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
        normalise_rewards: Divide the rewards by the running deviation of the returns, as `VecNormalize` does.
        pull: The weight in the loss of the KL divergence from the policy as it was after the warm-up.
        pull_steps: The pull fades to nothing over this many steps.
        refit_steps: For this many steps, refit the decoder on each rollout. It needs the inverse model, which
            `from_pretrained` takes from a `LAPO` or a run folder.
    """

    policy: LatentPolicy

    def __init__(
        self,
        *args: Any,
        critic_warmup_steps: int = 2 * ROLLOUT,
        cautious: bool = True,
        normalise_rewards: bool = False,
        pull: float = 0.0,
        pull_steps: int = 200_000,
        refit_steps: int = 0,
        **kwargs: Any,
    ) -> None:
        require_at_least(0, pull=pull, refit_steps=refit_steps)
        require_at_least(1, pull_steps=pull_steps)
        self.normalise_rewards, self.refit_steps = normalise_rewards, refit_steps
        self.pull, self.pull_steps = pull, pull_steps
        self.critic_warmup_steps, self.cautious = critic_warmup_steps, cautious
        self._critic_steps, self._boldness = 0, LEAST_BOLDNESS
        self._before_update: ActorCritic | None = None
        self._cloned: ActorCritic | None = None
        self._inverse_model: ActionModel | None = None
        self._replay: Replay | None = None
        self._returns_seen = RunningMeanStd()
        self._normaliser: VecNormalize | None = None
        super().__init__(*args, **kwargs)

    @classmethod
    def from_pretrained(
        cls, model: Any, env: GymEnv | str, *, preset: Preset = "cautious", **ppo_kwargs: Any
    ) -> "LatentPPO":
        """Copy the policy of a decoded `LAPO` into a new agent, with the `preset`'s settings where none are given."""
        given = ppo_kwargs.get("policy_kwargs") or {}
        defaults = ppo_settings(preset, getattr(env, "num_envs", 1), given.get("freeze_trunk", True))
        policy_kwargs = defaults.get("policy_kwargs", {}) | given
        agent = LatentPolicy.into(cls, model, env, **defaults | ppo_kwargs | {"policy_kwargs": policy_kwargs})
        agent._refit_with(model)
        return agent

    def _refit_with(self, source: Any) -> None:
        if self.refit_steps and self.policy.actor.decoder is not None and (model := model_of(source)):
            self._inverse_model = copy.deepcopy(model._action_model("refit_steps")).to(self.device)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        refuse_normalised_observations(env)
        self._replay = Replay.of(self.policy, rollout_buffer)
        with self._replay.noting() if self._replay else nullcontext():
            return super().collect_rollouts(self._normalised(env), callback, rollout_buffer, n_rollout_steps)

    def train(self) -> None:
        buffer, own, replay, self._replay = self.rollout_buffer, None, self._replay, None
        if self._inverse_model and self._critic_steps < self.refit_steps:
            own = own_steps(self.policy, self._inverse_model, buffer, replay.features if replay else None)
        try:
            with replay.recalling() if replay else nullcontext(buffer) as self.rollout_buffer:
                self._update(replay)
        finally:
            self.rollout_buffer = buffer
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

    def _update(self, replay: Replay | None) -> None:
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
        with self._critic_in_its_own_units(), _without_gradients(held), self._stopping_at_nan(), self._pulled(replay):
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
            logits = before.forward_actor(self.policy.extract_features(batch.observations))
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
        return [
            *super()._excluded_save_params(),
            "_before_update",
            "_cloned",
            "_inverse_model",
            "_replay",
            "_normaliser",
        ]

    @contextmanager
    def _pulled(self, replay: Replay | None) -> Iterator[None]:
        strength = self.pull * (1 - self._critic_steps / self.pull_steps)
        if strength <= 0 or self._critic_steps < self.critic_warmup_steps:
            self._cloned = None
            yield
            return
        self._cloned = self._cloned or copy.deepcopy(self.policy.mlp_extractor)
        cloned = replay.once(self._cloned.forward_actor) if replay else self._cloned.forward_actor
        with pulled(self.policy.mlp_extractor, cloned, strength) as divergences:
            yield
        self.logger.record("train/pull", strength)
        if divergences:
            self.logger.record("train/divergence_from_cloned", torch.stack(divergences).mean().item())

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
