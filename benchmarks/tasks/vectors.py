"""Demonstrators for the tasks whose observations are vectors. Each reads only the latest observation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.tasks import published

Policy = Callable[[np.ndarray], int]
LANE_LEFT, IDLE, LANE_RIGHT, FASTER, SLOWER = range(5)


def zoo_agent(name: str) -> Any:
    from latent_actions.agents import load_demonstrator

    return load_demonstrator(published.folder(published.ZOO) / name)


def lander() -> Policy:
    """Gymnasium's own heuristic."""
    from gymnasium.envs.box2d.lunar_lander import LunarLander, heuristic

    return partial(heuristic, LunarLander())


def flappy_bird(**settings: Any) -> gym.Env:
    name = "flappy_bird_gymnasium:FlappyBird-v0"
    return gym.make(name, use_lidar=False, max_episode_steps=1000, disable_env_checker=True, **settings)


def flapper() -> Policy:
    """Flaps when it would otherwise come too near the lower lip of the next pipe."""

    def act(observation: np.ndarray) -> int:
        pipes, height, speed = observation[:9].reshape(3, 3) * [288, 512, 512], observation[9] * 512, observation[10]
        lip = next(lower for x, _, lower in pipes if x + 52 > 57)  # Pipes are 52 wide, and the bird's tail is at 57.
        floor = lip if lip < 512 else 260  # A pipe that is not yet on the screen has no gap to aim for.
        return int(height + 24 + min(speed * 10 + 1, 10) >= floor - 2)

    return act


def driver() -> Policy:
    """Drives fast while the road is clear, and otherwise moves to a freer lane or slows down."""

    def act(observation: np.ndarray) -> int:
        present, x, y, speed = (observation[:, :4] * [1, 200, 12, 80]).T  # The other cars' are relative to ours.
        lane, lanes = round(y[0] / 4), (y[0] + y[1:]) / 4

        def room(index: int) -> float:
            """Metres to the next car in a lane, now or in two seconds."""
            there = (present[1:] > 0) & (np.abs(lanes - index) < 0.75)
            return float(np.minimum(x[1:], x[1:] + 2 * speed[1:])[there].min(initial=100))

        if room(lane) > 25:
            return FASTER if speed[0] < 27.5 and room(lane) > 40 else IDLE
        best = max((index for index in (lane + 1, lane - 1) if 0 <= index < 3), key=room)
        if room(best) > max(room(lane) + 5, 15) and room(lane) > 0:
            return LANE_RIGHT if best > lane else LANE_LEFT
        return SLOWER if speed[0] > 22.5 else IDLE

    return act
