"""Keeping the best policy that fine-tuning comes upon, as judged in the training environment."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy

from latent_actions.agents.sb3.normalising import own_rewards
from latent_actions.envs.collection import training_seed
from latent_actions.envs.time_limit import require_ends
from latent_actions.runtime.interrupts import stop_requested

if TYPE_CHECKING:
    from latent_actions.agents.sb3.ppo import LatentPPO

EPISODES, SEED = 16, 2**29
"""The seed lies between those of training and those of evaluation, and gives every policy the same episodes."""


class KeepBest(BaseCallback):
    """Validates the start, the end and a policy in every `validate_every` steps, and ends with the best of them."""

    model: "LatentPPO"

    def _on_training_start(self) -> None:
        self._last = self.model.num_timesteps
        if self.model.best_networks is None:
            self._validate()

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps - self._last >= self.model.validate_every:
            self._validate()

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        if stop_requested():  # It will be resumed from where it is.
            return
        self._validate()
        assert self.model.best_networks is not None
        # The critic stays, as the best policy may be the first, whose critic knew nothing.
        best = self.model.best_networks.state_dict()
        actor = {name: tensor for name, tensor in best.items() if not name.startswith(("critic.", "value_"))}
        self.model.policy.mlp_extractor.load_state_dict(actor, strict=False)
        self.model.best_networks = None  # More learning may be in another environment.

    def _validate(self) -> None:
        """The policy acts as in an evaluation: it samples on images, and is otherwise greedy."""
        model, env = self.model, self.training_env
        self._last = model.num_timesteps
        if model.best_networks is not None and not model.past_warmup:
            return
        env.seed(SEED)
        greedy = model.policy.actor.config.preprocessing.image_size is None
        returns: Any
        with own_rewards(env):
            returns, lengths = evaluate_policy(
                model, env, EPISODES, greedy, callback=require_ends, return_episode_rewards=True, warn=False
            )
        model.validation_steps += int(np.sum(lengths))
        self.logger.record("validation/return", mean := float(np.mean(returns)))
        if model.best_networks is None or mean > model.best_return:
            model.best_networks, model.best_return = copy.deepcopy(model.policy.mlp_extractor), mean
        env.seed(training_seed(np.random.default_rng([model.seed or 0, model.num_timesteps])))
        model._last_obs, model._last_episode_starts = env.reset(), np.ones(env.num_envs, bool)  # type: ignore[assignment]
