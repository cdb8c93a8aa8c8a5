"""Four games of the Arcade Learning Environment, in grey at 84×84, with four frames to a step and no sticky keys."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from PIL import Image

from benchmarks.tasks import published
from latent_actions.envs.demonstrators import Demonstrator, Infos

SIZE, SKIP, LIMIT, MOST_NO_OPS = 84, 4, 1000, 30
REACH, OFFSET, SLACK = 20, 12, 4
"""The boxer's distance from the other across and down the ring, and the error that it allows, in pixels."""


@dataclass(frozen=True, eq=False)
class Game:
    """What a demonstrator may look at, as `info["game"]`. Each episode has its own."""

    screen: Callable[[], np.ndarray]
    ram: Callable[[], np.ndarray]

    def __deepcopy__(self, memo: Any) -> "Game":
        """Stable-Baselines3 copies every info."""
        return self


class Atari(gym.Env):
    """An observation is the maximum of a step's last two frames.

    The emulator is deterministic, and no-ops alone give so few openings that a deterministic demonstrator's recordings
    would hold the evaluation's episodes. So some random steps follow them, before the episode begins.

    Attributes:
        keys: Those of the game's minimal action set that are used.
        merged: For each action of the minimal set, the index of the key that stands for it.
        opening: The number of random steps. Some games take no keys at first.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 60 // SKIP}  # noqa: RUF012
    rom: ClassVar[str]
    keys: ClassVar[Sequence[int]]
    merged: ClassVar[Sequence[int]]
    opening: ClassVar[int] = 10

    def __init__(self, render_mode: str | None = None) -> None:
        import ale_py

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale, self.render_mode = ale_py.ALEInterface(), render_mode
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.loadROM(ale_py.roms.get_rom_path(self.rom))
        self.start, self.actions = self.ale.cloneState(), self.ale.getMinimalActionSet()
        self.observation_space = gym.spaces.Box(0, 255, (SIZE, SIZE, 1), np.uint8)
        self.action_space = gym.spaces.Discrete(len(self.keys))

    @classmethod
    def published_agent(cls) -> Demonstrator:
        from benchmarks.tasks.a3c import Agent

        weights = published.folder(published.BABY_A3C) / f"{cls.__name__.lower()}-v4" / "model.80.tar"
        return Demonstrator(Agent(weights, cls.merged).preferences)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.ale.restoreState(self.start)
        for _ in range(self.np_random.integers(MOST_NO_OPS)):
            self.ale.act(self.actions[0])
        for action in self.np_random.integers(len(self.keys), size=self.opening):
            observation, _ = self._press(action)
        self.steps, self.game = 0, Game(self.ale.getScreenRGB, self.ale.getRAM)
        return observation, {"game": self.game}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.steps += 1
        return *self._press(action), self.ale.game_over(), self.steps >= LIMIT, {"game": self.game}

    def render(self) -> Any:
        return self.ale.getScreenRGB()

    def _press(self, action: int) -> tuple[np.ndarray, float]:
        key = self.actions[self.keys[action]]
        reward = sum(self.ale.act(key) for _ in range(SKIP - 1))
        earlier = self.ale.getScreenGrayscale()
        reward += self.ale.act(key)
        frame = Image.fromarray(np.maximum(earlier, self.ale.getScreenGrayscale()))
        return np.array(frame.resize((SIZE, SIZE), Image.Resampling.BOX))[..., None], float(reward)


class Pong(Atari):
    """Stay, up, down."""

    rom, keys, merged, opening = "pong", (0, 2, 3), (0, 0, 1, 2, 1, 2), 20


class Breakout(Atari):
    """Stay (which also serves), right, left."""

    rom, keys, merged = "breakout", (1, 2, 3), (0, 0, 1, 2)


class Boxing(Atari):
    """Stay, punch, up, right, left, down."""

    rom, keys, opening = "boxing", range(6), 40


class SpaceInvaders(Atari):
    """Stay, fire, right, left, right and fire, left and fire."""

    rom, keys, opening = "space_invaders", range(6), 45


def boxer() -> Demonstrator:
    """Stands where a fist is level with the other's head, and punches."""

    def choose(ram: list[int]) -> int:
        across, down = ram[33] - ram[32], ram[35] - ram[34]
        reach, offset = abs(across) - REACH, abs(down) - OFFSET
        if abs(offset) > SLACK and abs(offset) >= reach:
            return 5 if (down > 0) == (offset > 0) else 2
        if reach > 0:
            return 3 if across > 0 else 4
        return int(max(ram[55], ram[57]) < 68)  # An arm stays out until the key is let go.

    return _reading_memory(choose, len(Boxing.keys))


def gunner() -> Demonstrator:
    """Steps out from under bombs, and otherwise goes to the nearest column of invaders and fires.

    The published agent for this game is hardly better than random at four frames to a step.
    """

    def choose(ram: list[int]) -> int:
        cannon = ram[28]
        for height, place in zip(ram[81:83], ram[83:85], strict=True):
            if 60 < height < 96 and abs(gap := place - cannon - 4) < 9:
                return 2 if cannon < 42 or (gap < 0 and cannon < 110) else 3
        columns = [ram[26] + 16 * column for column in range(6) if any(row >> column & 1 for row in ram[18:24])]
        gap = min((place - cannon for place in columns), key=abs, default=0)
        return 1 if abs(gap) < 3 else (2 if gap > 0 else 3) + 2 * (abs(gap) < 8)

    return _reading_memory(choose, len(SpaceInvaders.keys))


def _reading_memory(choose: Callable[[list[int]], int], keys: int) -> Demonstrator:
    def preferences(observations: Sequence[Any], infos: Infos) -> np.ndarray:
        return np.eye(keys)[[choose(info["game"].ram().tolist()) for info in infos]]

    return Demonstrator(preferences)
