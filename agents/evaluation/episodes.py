"""Playing whole episodes: one for each seed, or a quota for each copy of a batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from latent_actions.agents.evaluation.players import player
from latent_actions.envs.time_limit import require_end
from latent_actions.errors import InputError


class Played(NamedTuple):
    total_reward: float
    length: int
    level: int


def require_finite(value: Any, what: str) -> None:
    """Of an observation or a reward, or a batch of them. Entries that are not numbers pass."""
    if isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            require_finite(part, what)
    elif (array := np.asarray(value)).dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(
            f"The environment gave {what} that is NaN or infinite, so there is no return to report; mend it, or wrap "
            "it so that it gives finite numbers."
        )


class FiniteVecEnv(VecEnvWrapper):
    """`require_finite` for all that a `VecEnv` gives."""

    def reset(self) -> Any:
        require_finite(observations := self.venv.reset(), "an observation")
        return observations

    def step_wait(self) -> Any:
        step = self.venv.step_wait()
        require_finite(step[0], "an observation")
        require_finite(step[1], "a reward")
        return step


def play_seeds(
    agent: Any, envs: Sequence[gym.Env], seeds: np.ndarray, deterministic: bool, watch: Callable[[], None]
) -> list[tuple[float, int, Any]]:
    """The return, length and any last `is_success` of episodes that begin together. `watch` precedes each step."""
    choose = player(agent, envs[: len(seeds)], deterministic, [np.random.default_rng([seed, 1]) for seed in seeds])
    observations, infos = map(
        list, zip(*(env.reset(seed=int(s)) for env, s in zip(envs, seeds, strict=False)), strict=True)
    )
    returns, lengths, ended = np.zeros(len(seeds)), np.zeros(len(seeds), int), np.zeros(len(seeds), bool)
    limit = (envs[0].spec and envs[0].spec.max_episode_steps) or 0
    while len(running := np.flatnonzero(~ended)):
        require_end(lengths[running], limit)
        for copy in running.tolist():
            # Of a Dict, random play and scripts are given even the entries that a run leaves out.
            if hasattr(agent, "predict") or not isinstance(observations[copy], dict):
                require_finite(observations[copy], "an observation")
        watch()
        for copy, action in zip(running.tolist(), choose(observations, infos, lengths == 0, running), strict=True):
            step = envs[copy].step(int(action) if isinstance(action, np.integer) else action)
            observations[copy], reward, terminated, truncated, infos[copy] = step
            returns[copy] += float(reward)
            lengths[copy] += 1
            ended[copy] = terminated or truncated
        require_finite(returns, "a reward")
    return list(zip(returns.tolist(), lengths.tolist(), (info.get("is_success") for info in infos), strict=True))


def play_quotas(
    agent: Any, env: VecEnv, episodes: int, deterministic: bool, seed: int, watch: Callable[[], None]
) -> list[Played]:
    """A fixed number of a Procgen game's episodes in each copy, as the first to finish would be the shortest.

    `watch` is called before each step that the first copy counts.
    """
    copies = env.num_envs
    remaining = (episodes + np.arange(copies)[::-1]) // copies
    played: list[list[Played]] = [[] for _ in range(copies)]
    returns, lengths, starts = np.zeros(copies), np.zeros(copies, int), np.ones(copies, bool)
    choose, actions = (
        player(agent, env, deterministic, [np.random.default_rng([seed, 1])] * copies),
        np.zeros(copies, int),
    )
    env.seed(seed)
    observations: Any = env.reset()
    infos = list(env.unwrapped.reset_infos)
    while len(running := np.flatnonzero(remaining)):
        if remaining[0]:
            watch()
        actions[running] = choose(observations, infos, starts, running)
        observations, rewards, starts, infos = env.step(actions)
        returns += rewards
        lengths += 1
        for copy in np.flatnonzero(starts & (remaining > 0)).tolist():
            played[copy].append(Played(float(returns[copy]), int(lengths[copy]), infos[copy]["level"]))
            returns[copy], lengths[copy], infos[copy] = 0, 0, env.unwrapped.reset_infos[copy]
            remaining[copy] -= 1
    return [episode for of_one_copy in played for episode in of_one_copy]
