"""Act, refit, relabel, clone: an agent's own steps are labels, since it knows which actions it took."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from latent_actions.data import Episode, Trajectories
from latent_actions.envs.collection import training_seed
from latent_actions.envs.demonstrators import Infos
from latent_actions.envs.recorder import Choice, as_array, record
from latent_actions.lapo.actor import Actor
from latent_actions.spaces import ActionSpec, action_spec

DISCRETE_STEPS, VECTOR_STEPS = 256, 20_000
EPSILON, NOISE = 0.5, 0.2
"""The share of random steps among Discrete actions, and the scale of `ActionSpec.perturbed` for all others."""
STEPS_A_ROUND, MOST_ROUNDS = 1000, 8
LONGEST_EPISODE = 250
"""A robot that has fallen and lies there teaches nothing."""
DRAFT_STEPS = 400
"""Of cloning, for a policy that only has to collect the next round."""


def steps_to_explore(asked: int | None, actions: ActionSpec | None) -> int:
    return asked or (DISCRETE_STEPS if actions is None or actions.categorical else VECTOR_STEPS)


def explore(env: VectorEnv, steps: int | None, refit: Callable[[Trajectories], Actor], seed: int) -> Trajectories:
    """Take `steps` in rounds: at random first, and then with the noisy policy that `refit` makes of those so far."""
    spec = action_spec(env.single_action_space)
    steps = steps_to_explore(steps, spec)
    rng, actor, state = np.random.default_rng([seed, steps]), None, None
    queue: list[Any] = []

    def at_random(count: int) -> np.ndarray:
        while len(queue) < count:
            queue.extend(spec.covering(rng))
        return np.array([queue.pop(0) for _ in range(count)])

    def act(observations: Sequence[Any], infos: Infos, starts: np.ndarray) -> Choice:
        nonlocal state
        if actor is None:
            return at_random(len(starts)), np.ones(len(starts), bool)
        batch = np.stack([as_array(env.single_observation_space, observation) for observation in observations])
        chosen, state = actor.predict(batch, state, starts, deterministic=True)
        if not spec.categorical:
            return spec.perturbed(spec.from_env(chosen), NOISE, rng), np.zeros(len(starts), bool)
        explored = rng.random(len(starts)) < EPSILON
        return np.where(explored, at_random(len(starts)), spec.from_env(chosen)), explored

    episodes: list[Episode] = []
    for count in filter(None, _rounds(spec, steps)):
        actor = refit(Trajectories(episodes, action_space=spec.space)) if episodes else None
        stretch = count if spec.categorical else LONGEST_EPISODE * env.num_envs
        for done in range(0, count, stretch):
            episodes += record(env, act, min(stretch, count - done), training_seed(rng))
    return Trajectories(episodes, action_space=spec.space)


def _rounds(spec: ActionSpec, steps: int) -> list[int]:
    if spec.categorical:
        first = min(steps, max(steps // 2, spec.size))
        return [first, steps - first]
    count = min(MOST_ROUNDS, max(2, steps // STEPS_A_ROUND))
    return [len(part) for part in np.array_split(range(steps), count)]
