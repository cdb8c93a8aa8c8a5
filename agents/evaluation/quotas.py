"""Playing a fixed number of episodes in each parallel copy. The first to finish would be the shortest."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from latent_actions.data.trajectories import require_discrete
from latent_actions.envs.demonstrators import Demonstrator, Infos, as_demonstrator

Chooser = Callable[[np.ndarray, Infos, np.ndarray, np.ndarray], np.ndarray]
"""From all the copies' observations, infos and episode starts, and the indices of some, to the actions of those."""


class Played(NamedTuple):
    total_reward: float
    length: int
    level: int


def play_quotas(
    agent: Any, env: VecEnv, episodes: int, deterministic: bool, seed: int, watch: Callable[[], None]
) -> list[Played]:
    """The episodes of a Procgen game, copy by copy. `watch` is called before each step that the first copy counts."""
    copies = env.num_envs
    remaining = (episodes + np.arange(copies)[::-1]) // copies
    played: list[list[Played]] = [[] for _ in range(copies)]
    returns, lengths, starts = np.zeros(copies), np.zeros(copies, int), np.ones(copies, bool)
    choose, actions = _chooser(agent, env, deterministic, seed), np.zeros(copies, int)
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


def _chooser(agent: Any, env: VecEnv, deterministic: bool, seed: int) -> Chooser:
    space = require_discrete(env.action_space)
    if isinstance(agent, str) and agent == "random":
        rng = np.random.default_rng([seed, 1])
        return lambda observations, infos, starts, running: rng.integers(space.n, size=len(running))
    if isinstance(agent, Demonstrator) or not hasattr(agent, "predict"):
        preferences = as_demonstrator(agent, space).preferences
        return lambda observations, infos, starts, running: preferences(
            list(observations[running]), [infos[copy] for copy in running]
        ).argmax(1)
    state = None

    def choose(observations: np.ndarray, infos: Infos, starts: np.ndarray, running: np.ndarray) -> np.ndarray:
        nonlocal state
        # All copies run at first. An agent that then keeps a state must go on seeing them all.
        shown = running if state is None else np.arange(len(starts))
        actions, state = agent.predict(
            observations[shown], state=state, episode_start=starts[shown], deterministic=deterministic
        )
        return np.reshape(actions, -1)[np.isin(shown, running)]

    return choose
