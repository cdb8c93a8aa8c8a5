"""A run's reinforcement learning stage."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from latent_actions.agents.actors import actor_of
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.agents.sb3.checkpoints import save_agent
from latent_actions.agents.sb3.presets import ppo_settings, preset_for, warm_start_settings
from latent_actions.agents.sb3.warm_start import WarmStart
from latent_actions.agents.wrappers.procgen import batched_game
from latent_actions.lapo.actor import ActorConfig
from latent_actions.runtime.interrupts import stop_deferred, stop_requested
from latent_actions.runtime.progress import progress_bar
from latent_actions.storage.resuming import current_checkpoints
from latent_actions.training import threads_for
from latent_actions.training.devices import repeatable_convolutions
from latent_actions.training.divergence import diverged

COPIES, PROCGEN_COPIES = 8, 16
CHECKPOINT = "agent"
"""The agent's folder among the stage's checkpoints."""


def copies_for(actor: ActorConfig, env: str) -> int:
    return PROCGEN_COPIES if batched_game(actor.preprocessing, env) else COPIES


def rollout_size(actor: ActorConfig, env: str, settings: RunSettings) -> int:
    copies = copies_for(actor, env)
    if settings.algorithm != "ppo":
        own = warm_start_settings(settings.algorithm, copies)
        return copies * own.get("train_freq", own["n_steps"])
    return copies * ppo_settings(preset_for(actor.network, settings.ppo_preset), copies)["n_steps"]


class _FinetuningCallback(BaseCallback):
    """Shows progress, saves between updates, and ends a rollout early when asked to stop."""

    model: WarmStart

    def __init__(self, advance: Callable[[int], None], steps: int) -> None:
        super().__init__()
        self.advance, self.checkpoints = advance, current_checkpoints()
        self.learned_from = self.saved = steps

    def _on_rollout_start(self) -> None:
        if self.checkpoints and self.checkpoints.due():
            self._save()

    def _on_step(self) -> bool:
        self.advance(self.training_env.num_envs)
        observed = self.locals["new_obs"]
        for values in (self.locals["rewards"], *(observed.values() if isinstance(observed, dict) else [observed])):
            if values.dtype.kind == "f" and np.isnan(values).any():
                self._save()
                raise diverged(f"The environment gave NaN at step {self.num_timesteps} of fine-tuning", "repair it")
        return not stop_requested()

    def _on_rollout_end(self) -> None:
        self.learned_from = self.model.num_timesteps

    def _on_training_end(self) -> None:
        self._save()

    def _save(self) -> None:
        # The steps of a rollout that was cut short taught nothing, and are taken again.
        self.model.num_timesteps = self.learned_from
        if self.checkpoints and self.learned_from > self.saved:
            save_agent(self.model, self.checkpoints.folder / CHECKPOINT)
            self.saved = self.learned_from


def finetune(agent: WarmStart, steps: int, log_dir: Path | None, progress: bool) -> None:
    """Go on until the agent has taken `steps` steps in all, rounded up to a whole rollout."""
    rollout = agent.n_envs * (agent.n_steps if isinstance(agent, OnPolicyAlgorithm) else agent.train_freq.frequency)  # type: ignore[union-attr]
    remaining = max(0, -((agent.num_timesteps - steps) // rollout) * rollout)
    if not remaining and getattr(agent, "best_networks", None) is None:  # Or its last validation is yet to come.
        return
    agent.set_logger(configure(str(log_dir), ["tensorboard"]) if log_dir else configure(None, []))
    bar = progress_bar("fine-tuning", agent.num_timesteps + remaining, progress)
    threads = threads_for(actor_of(agent).config.preprocessing)
    with closing(agent.logger), repeatable_convolutions(), threads, bar as advance, stop_deferred():
        advance(agent.num_timesteps)
        agent.learn(remaining, _FinetuningCallback(advance, agent.num_timesteps), reset_num_timesteps=False)
        agent.logger.dump(agent.num_timesteps)
