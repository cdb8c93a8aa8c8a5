"""A simulator's reachable states, shared out among environments so that these form an exponential family."""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from latent_actions.ebvae.gauge import canonical_layout
from latent_actions.errors import InputError
from latent_actions.spaces import action_spec

ROUNDS, BURSTS, BURST_STEPS = 20, 100, 8
FROM_RESET = 0.3
"""The share of the bursts of random play that begin at a reset. The others go on from where states are sparse."""
NEIGHBOURS = 10
SHARPNESS = 3.0
"""The deviation of the environments' log-odds at a typical state. They overlap less as it grows."""
FLAT = 1e-4
"""A direction with less than this share of the largest variance is taken to be constant."""
TOO_SHORT = "Episodes end within one step, so their starts cannot be shifted; allow longer ones."


class StartStates:
    """Environment c draws the state s with a probability proportional to m(s) exp(η_c · T(s)).

    T(s) is the simulator's own observation one step later, whitened; m is shared; and the η are a multiple of the
    canonical layout. All randomness is fixed, so the environments depend on the simulator alone.
    """

    def __init__(self, simulator: gym.Env, count: int) -> None:
        self._states, seen = _explore(simulator, np.random.default_rng(0))
        statistics = _whitened(seen)
        self.directions = int(np.linalg.matrix_rank(statistics, tol=1e-3))
        centres = canonical_layout(count, statistics.shape[1])
        odds = SHARPNESS / np.sqrt(max(1, self.directions)) * (statistics @ centres.T - (centres**2).sum(1) / 2)
        shares = softmax(odds, 1)
        for _ in range(20):  # Sinkhorn's scaling, after which the environments together visit all states equally.
            shares /= shares.sum(0)
            shares /= shares.sum(1, keepdims=True)
        self._cumulative = np.ascontiguousarray((shares / shares.sum(0)).cumsum(0).T)

    def draw(self, environment: int, rng: np.random.Generator) -> np.ndarray:
        return self._states[np.searchsorted(self._cumulative[environment, :-1], rng.random())]


def state_of(simulator: Any) -> np.ndarray:
    return simulator.state_vector() if _is_mujoco(simulator) else np.array(simulator.state, float)


def restore(simulator: Any, state: np.ndarray) -> None:
    if _is_mujoco(simulator):
        simulator.set_state(*np.split(state, [simulator.model.nq]))
    else:
        simulator.state = state.copy()


def can_restore(env: gym.Env) -> bool:
    """Whether two episodes that are put in one state take the same step from it."""
    simulator = env.unwrapped
    simulator.reset(seed=0)
    held = vars(simulator).get("state")
    numbers = isinstance(held, np.ndarray | tuple) and all(isinstance(entry, float | np.floating) for entry in held)
    if not (numbers or _is_mujoco(simulator)):
        return False
    spec = action_spec(simulator.action_space)
    state, action, reached = state_of(simulator), spec.to_env(spec.random(np.random.default_rng(0), 1))[0], []
    for seed in (0, 1):
        simulator.reset(seed=seed)
        restore(simulator, state)
        simulator.step(action)
        reached.append(state_of(simulator))
    return np.allclose(reached[0], reached[1], atol=1e-4)


def _is_mujoco(simulator: Any) -> bool:
    return hasattr(simulator, "set_state") and hasattr(simulator, "state_vector")


def _explore(simulator: gym.Env, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """States that a step does not end the episode from, and what follows each: a vector observation, or the state."""
    spec, space = action_spec(simulator.action_space), simulator.observation_space
    observes_vectors = isinstance(space, gym.spaces.Box) and len(space.shape) == 1
    states: list[np.ndarray] = []
    seen: list[np.ndarray] = []
    simulator.reset(seed=0)
    for _ in range(ROUNDS):
        for origin in _origins(np.array(seen), rng):
            simulator.reset()
            if origin >= 0:
                restore(simulator, states[origin])
            for action in spec.to_env(spec.random(rng, BURST_STEPS)):
                before = state_of(simulator)
                observation, _, terminated, truncated, _ = simulator.step(action)
                if terminated or truncated:
                    break
                states.append(before)
                seen.append(np.array(observation, float) if observes_vectors else state_of(simulator).ravel())
    if len(states) <= NEIGHBOURS:
        raise InputError(TOO_SHORT)
    return np.array(states), np.array(seen)


def _origins(seen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The row from which each burst of a round goes on, or -1 for a reset."""
    if len(seen) <= NEIGHBOURS:
        return np.full(BURSTS, -1)
    points, drawn = _whitened(seen), rng.integers(len(seen), size=(BURSTS, 8))
    sparsity = KDTree(points).query(points[drawn], [NEIGHBOURS])[0][..., 0]
    return np.where(rng.random(BURSTS) < FROM_RESET, -1, drawn[np.arange(BURSTS), sparsity.argmax(1)])


def _whitened(values: np.ndarray) -> np.ndarray:
    """Uncorrelated columns of unit variance, each as near to its original as can be. Constant directions are zero."""
    values = (values - values.mean(0)) / (values.std(0) + 1e-9)
    variances, vectors = np.linalg.eigh(values.T @ values / len(values))
    kept = variances > FLAT * variances.max()
    return values @ (vectors[:, kept] / np.sqrt(variances[kept])) @ vectors[:, kept].T
