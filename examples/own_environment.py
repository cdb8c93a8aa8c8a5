"""From unlabelled recordings of your own Gymnasium environment to a policy that acts in it.

python examples/own_environment.py
"""

from typing import Any

import gymnasium as gym
import numpy as np

from latent_actions import LAPO
from latent_actions.agents import evaluate, ground
from latent_actions.envs import collect

THRUSTS = 0.1 * np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])


class Boat(gym.Env):
    """Hold a boat at the origin of a whirlpool. Any environment with Discrete actions will do in its place."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Discrete(len(THRUSTS))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2)
        return self.position.astype(np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        current = 0.05 * np.array([-self.position[1], self.position[0]])
        self.position = self.position + current + THRUSTS[action]
        return self.position.astype(np.float32), -float(np.linalg.norm(self.position)), False, False, {}


def skipper(observation: np.ndarray) -> int:
    return int((THRUSTS @ observation).argmin())


def main() -> dict[str, float]:
    env = gym.wrappers.TimeLimit(Boat(), 30)

    # The demonstrator must sometimes stray, or what an action does cannot be told from where it is taken.
    recordings = collect(env, 4000, policy=skipper, epsilon=0.3).without_actions()

    # A small problem, so less training than the default will do.
    model = LAPO(seed=0, restarts=1, action_steps=500, policy_steps=500).learn(recordings)
    ground(model, env, steps=64)

    players = {"random": "random", "demonstrator": skipper, "learned": model}
    return {name: evaluate(player, env, episodes=20).mean for name, player in players.items()}


if __name__ == "__main__":
    for name, mean in main().items():
        print(f"{name:<14}{mean:8.2f}")
