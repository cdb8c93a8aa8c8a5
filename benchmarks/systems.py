"""Further vector systems for stage 1: graded or small effects, awkward dimensions, contacts, discrete states."""

from typing import Any

import gymnasium as gym
import numpy as np


class Levels(gym.ActionWrapper):
    """Evenly spaced levels of a one-dimensional continuous action."""

    def __init__(self, env: gym.Env, count: int) -> None:
        super().__init__(env)
        assert isinstance(env.action_space, gym.spaces.Box)
        self.levels = np.linspace(env.action_space.low, env.action_space.high, count)
        self.action_space = gym.spaces.Discrete(count)

    def action(self, action: Any) -> np.ndarray:
        return self.levels[action]


class Cluttered(gym.ObservationWrapper):
    """Scales from 0.001 to 1000, then a constant, a binary and a pure-noise dimension."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        assert env.observation_space.shape is not None
        self.scales = np.geomspace(1e-3, 1e3, env.observation_space.shape[0])
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(self.scales) + 3,), np.float32)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        clutter = [7.0, observation[0] > 0, self.np_random.normal()]
        return np.concatenate([observation * self.scales, clutter], dtype=np.float32)


class Rover(gym.Env):
    """A wheeled robot with a slight throttle and steering: 3 × 3 actions, five observed dimensions."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (5,), np.float32)
    action_space = gym.spaces.Discrete(9)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.x, self.y, self.heading, self.speed = self.np_random.uniform([-50, -50, -np.pi, 0], [50, 50, np.pi, 2])
        return self._observe(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        throttle, steering = action // 3 - 1, action % 3 - 1
        self.speed += 0.03 * throttle - 0.02 * self.speed * abs(self.speed)
        self.heading += 0.05 * steering * (1 + 0.3 * self.speed)
        self.x, self.y = self.x + self.speed * np.cos(self.heading), self.y + self.speed * np.sin(self.heading)
        return self._observe(), -float(np.hypot(self.x, self.y)) / 50, False, False, {}

    def _observe(self) -> np.ndarray:
        return np.array([self.x, self.y, np.cos(self.heading), np.sin(self.heading), self.speed], np.float32)


def drive_home(observation: np.ndarray) -> int:
    x, y, cos, sin, speed = observation
    bearing = np.angle(complex(-x, -y) / complex(cos, sin))
    return int(3 * np.digitize(np.hypot(x, y) / 30 - speed, [-0.1, 0.1]) + np.digitize(bearing, [-0.1, 0.1]))


def swing_up(observation: np.ndarray, count: int) -> int:
    cos, sin, speed = observation
    torque = -10 * sin - 2 * speed if cos > 0.85 else speed * (15 - 15 * cos - speed**2 / 2) / 4
    return round((np.clip(torque / 2, -1, 1) + 1) / 2 * (count - 1))


def land(observation: np.ndarray) -> int:
    x, y, dx, dy, angle, spin = observation[:6]
    turn = 0.5 * (np.clip(0.5 * x + dx, -0.4, 0.4) - angle) - spin
    lift = 0.5 * (0.55 * abs(x) - y) - 0.5 * dy
    if lift > max(abs(turn), 0.05):
        return 2
    return int(np.select([turn < -0.05, turn > 0.05], [3, 1], 0))


def cluttered_cart_pole() -> tuple[gym.Env, Any]:
    env = Cluttered(gym.make("CartPole-v1"))
    return env, lambda o: int(o[:4] / env.scales @ [0.5, 1.5, 15.0, 4.0] > 0)


SYSTEMS = {
    "Pendulum, 5 torques": lambda: (Levels(gym.make("Pendulum-v1"), 5), lambda o: swing_up(o, 5)),
    "Pendulum, 9 torques": lambda: (Levels(gym.make("Pendulum-v1"), 9), lambda o: swing_up(o, 9)),
    "MountainCar, 7 forces": lambda: (
        Levels(gym.make("MountainCarContinuous-v0"), 7),
        lambda o: round(3 + 3 * np.tanh(100 * o[1])),
    ),
    "CartPole, cluttered": cluttered_cart_pole,
    "Rover, 9 actions": lambda: (gym.wrappers.TimeLimit(Rover(), 60), drive_home),
    "LunarLander": lambda: (gym.make("LunarLander-v3"), land),
}
