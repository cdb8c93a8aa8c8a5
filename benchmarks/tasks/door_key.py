"""MiniGrid's DoorKey-8x8, seen whole, without the two keys that the task does not need (drop and done)."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from latent_actions.envs.demonstrators import Demonstrator, Infos

KEYS = (0, 1, 2, 3, 5)
LEFT, RIGHT, FORWARD, PICK_UP, TOGGLE = range(5)
WALL, DOOR, KEY, GOAL, AGENT = 2, 4, 5, 8, 10
AHEAD = ((1, 0), (0, 1), (-1, 0), (0, -1))


class Symbols(gym.Wrapper):
    """(8, 8, 3) objects, colours and states. The demonstrator reads them in `info["grid"]`."""

    def __init__(self, **settings: Any) -> None:
        from minigrid.wrappers import FullyObsWrapper, ImgObsWrapper

        env = gym.make("MiniGrid-DoorKey-8x8-v0", disable_env_checker=True, **settings)
        super().__init__(ImgObsWrapper(FullyObsWrapper(env)))
        self.action_space = gym.spaces.Discrete(len(KEYS))
        self.game: Any = self.unwrapped
        self.game.gen_obs = dict  # The agent's own view takes most of a step's time, and is thrown away.

    def reset(self, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
        grid, _ = self.env.reset(**options)
        return self._seen(grid), {"grid": grid}

    def step(self, action: int) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        grid, reward, terminated, truncated, _ = self.env.step(KEYS[action])
        return self._seen(grid), reward, terminated, truncated, {"grid": grid}

    def _seen(self, grid: np.ndarray) -> np.ndarray:
        return grid


class Pixels(Symbols):
    """The 64×64 picture of `RGBImgObsWrapper`, drawn once in an episode for each state."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)

    def reset(self, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
        self.drawn: dict[bytes, np.ndarray] = {}
        return super().reset(**options)

    def _seen(self, grid: np.ndarray) -> np.ndarray:
        if (state := grid.tobytes()) not in self.drawn:
            self.drawn[state] = self.game.get_frame(highlight=self.game.highlight, tile_size=8)
        return self.drawn[state].copy()


def walker() -> Demonstrator:
    """Takes a shortest path to the key, then to the door, then to the goal."""

    def preferences(observations: Sequence[Any], infos: Infos) -> np.ndarray:
        return np.eye(len(KEYS))[[first_step(info["grid"]) for info in infos]]

    return Demonstrator(preferences)


def first_step(grid: np.ndarray, home: tuple[int, int] | None = None) -> int:
    """With a `home`, the key is to be brought there."""
    cells = grid[..., 0].tolist()
    places = {cell: (x, y) for x, column in enumerate(cells) for y, cell in enumerate(column)}
    start = (*places[AGENT], int(grid[places[AGENT]][2]))
    shut_in = DOOR in places and grid[places[DOOR]][2] > 0 and start[0] < places[DOOR][0]
    target, finish = (KEY, PICK_UP) if KEY in places else (DOOR, TOGGLE) if shut_in else (GOAL, FORWARD)
    finish = FORWARD if home and KEY not in places else finish
    queue: deque[tuple[tuple[int, int, int], int | None]] = deque([(start, None)])
    seen = {start}
    while queue:
        (x, y, facing), first = queue.popleft()
        to_x, to_y = x + AHEAD[facing][0], y + AHEAD[facing][1]
        if (to_x, to_y) == home if home and KEY not in places else cells[to_x][to_y] == target:
            return finish if first is None else first
        moves = {} if cells[to_x][to_y] in (WALL, *[DOOR] * bool(home)) else {FORWARD: (to_x, to_y, facing)}
        for action, state in (moves | {LEFT: (x, y, (facing - 1) % 4), RIGHT: (x, y, (facing + 1) % 4)}).items():
            if state not in seen:
                seen.add(state)
                queue.append((state, action if first is None else first))
    return FORWARD  # The agent stands on the goal.
