"""A run's PPO stage."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor

from latent_actions.agents.adapters import wrap_env
from latent_actions.agents.capturing import make_env_for
from latent_actions.agents.ppo import LatentPPO
from latent_actions.lapo.actor import Actor
from latent_actions.progress import progress_bar
from latent_actions.training.devices import repeatable_convolutions

COPIES = 8
FROM_SCRATCH = {
    "learning_rate": 3e-4,
    "batch_size": 64,
    "n_epochs": 10,
    "target_kl": None,
    "critic_warmup_steps": 0,
    "gae_lambda": 0.95,
    "cautious": False,
}
"""Stable-Baselines3's own defaults: a policy that knows nothing has nothing to lose."""


@contextmanager
def training_env(actor: Actor, env: str, env_kwargs: Mapping[str, Any]) -> Iterator[VecEnv]:
    def make() -> gym.Env:
        return wrap_env(actor, make_env_for(actor.config.preprocessing, env, env_kwargs))

    with closing(VecMonitor(DummyVecEnv([make] * COPIES))) as copies:
        yield copies


class _Advance(BaseCallback):
    def __init__(self, advance: Callable[[int], None]) -> None:
        super().__init__()
        self.advance = advance

    def _on_step(self) -> bool:
        self.advance(self.training_env.num_envs)
        return True


def finetune(agent: LatentPPO, steps: int, log_dir: Path | None, progress: bool) -> None:
    """Go on until the agent has taken `steps` steps in all, rounded up to a whole rollout."""
    rollout = agent.n_steps * agent.n_envs
    remaining = -((agent.num_timesteps - steps) // rollout) * rollout
    if remaining <= 0:
        return
    agent.set_logger(configure(str(log_dir), ["tensorboard"]) if log_dir else configure(None, []))
    with closing(agent.logger), repeatable_convolutions(), progress_bar("fine-tuning", remaining, progress) as advance:
        agent.learn(remaining, _Advance(advance), reset_num_timesteps=False)
        agent.logger.dump(agent.num_timesteps)
