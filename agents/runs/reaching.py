"""Whether an environment can do what the recordings show. A few hundred random steps tell, near where it starts."""

import gymnasium as gym
import numpy as np

from latent_actions.data import Trajectories
from latent_actions.data.sampling import sample_rows
from latent_actions.data.windows import Windows
from latent_actions.spaces import action_spec

EPISODES, STEPS, STEPS_AN_ENTRY, MOST_ROWS, FEWEST_NEAR = 48, 16, 8, 20_000, 8
FLOOR = 0.05
"""Of an entry's deviation. Smaller differences may be rounding or a sensor's noise."""
ROUNDING = 1e-3
"""Of an entry's size. One that always changes by the same amount has no deviation to be judged by."""
FAR = 3.0
"""As a multiple of the greatest distance among the environment's own steps."""


def unreachable(data: Trajectories, env: gym.Env) -> str | None:
    """What is wrong, if state vectors never come near the environment's first states, or move otherwise from there.

    A linear model predicts each change from the state. What it leaves of the environment's steps is all that actions
    and chance can do, and the recorded steps must lie within that.
    """
    seen = data.preprocessing
    shifted = any(episode.environment is not None for episode in data.episodes)  # Those differ on purpose.
    if len(seen.observation_shape) != 1 or seen.symbolic or shifted:
        return None
    own = _first_steps(env)
    if len(own) < STEPS_AN_ENTRY * own.shape[2]:
        return None
    windows = Windows(data)
    rows = sample_rows(np.arange(len(data)), MOST_ROWS, np.random.default_rng(0))
    recorded = windows[rows].astype(float)
    states, shown = own[:, 0], recorded[:, 0]
    usual, distances = _distances(states, shown, np.concatenate([states, shown]).std(0))
    if distances.min() > FAR * usual.max():
        return "They never come near the states in which the environment starts"
    # Later steps may look alike and follow other rules, as when an obstacle has yet to come into view.
    if (near := (distances <= np.quantile(usual, 0.9)) & (windows.steps[rows] < STEPS)).sum() < FEWEST_NEAR:
        return None
    pairs = np.concatenate([own, recorded[near]])
    scale = pairs[:, 0].std(0) + 1e-12
    inputs, changes = (
        np.pad((pairs[:, 0] - states.mean(0)) / scale, ((0, 0), (0, 1)), constant_values=1),
        np.diff(pairs, axis=1)[:, 0],
    )
    left = changes - inputs @ np.linalg.lstsq(inputs[: len(own)], changes[: len(own)], rcond=1e-4)[0]
    units = changes.std(0) + ROUNDING * np.abs(pairs).max((0, 1))
    usual, distances = _distances(left[: len(own)], left[len(own) :], units)
    if np.median(distances) <= FAR * max(1, np.quantile(usual, 0.99)):
        return None
    entry = (np.median(np.abs(left[len(own) :]), 0) / (left[: len(own)].std(0) + FLOOR * units + 1e-12)).argmax()
    return f"Entry {entry} of the observations changes as no action makes it change in the environment"


def _first_steps(env: gym.Env) -> np.ndarray:
    """(N, 2, D) the observations around each step. Every other episode holds one action, to get further."""
    spec, rng, pairs = action_spec(env.action_space), np.random.default_rng(0), []
    for seed in range(EPISODES):
        before, actions = np.array(env.reset(seed=seed)[0], float), spec.to_env(spec.random(rng, STEPS))
        for step in range(STEPS):
            action = actions[step * (seed % 2)]
            after, _, terminated, truncated, _ = env.step(action if np.ndim(action) else int(action))
            pairs.append((before.ravel(), (before := np.array(after, float)).ravel()))
            if terminated or truncated:
                break
    return np.array(pairs)[np.isfinite(pairs).all((1, 2))]


def _distances(own: np.ndarray, other: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mahalanobis distances of both from the middle of `own`."""
    both = (np.concatenate([own, other]) - own.mean(0)) / (scale + 1e-12)
    covariance = both[: len(own)].T @ both[: len(own)] / len(own) + FLOOR**2 * np.eye(own.shape[1])
    distances = np.sqrt((both * np.linalg.solve(covariance, both.T).T).sum(1))
    return distances[: len(own)], distances[len(own) :]
