"""Gymnasium-Robotics' FetchPickAndPlace, with a script that reads only the latest observation."""

from collections.abc import Callable, Mapping

import numpy as np

ENV = "gymnasium_robotics:FetchPickAndPlace-v4"
GAIN, OPEN, CLOSED = 10.0, 1.0, -1.0


def picker() -> Callable[[Mapping[str, np.ndarray]], np.ndarray]:
    """Moves above the block, lowers the open gripper, closes it, and carries the block to the goal."""

    def act(observation: Mapping[str, np.ndarray]) -> np.ndarray:
        state = observation["observation"]
        to_block, opening = state[6:9], state[9:11].sum()
        if np.linalg.norm(to_block) < 0.02:
            held = opening < 0.055
            move, grip = observation["desired_goal"] - state[3:6] if held else to_block, CLOSED
        else:
            above = np.linalg.norm(to_block[:2]) > 0.02
            move, grip = to_block + np.array([0, 0, 0.05 * above]), OPEN
        return np.append(GAIN * move, grip).clip(-1, 1).astype(np.float32)

    return act
