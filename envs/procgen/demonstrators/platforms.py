"""Looking ahead along a few runs and jumps, for the platform games."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, widened
from latent_actions.envs.procgen.demonstrators.script import MOVES

RUN, GRAVITY = 0.5, 0.2
"""In tiles and steps."""
GRIP, AIR_GRIP = np.float32(0.5), np.float32(0.075)
KEYS = {">": (1, 0), "<": (-1, 0), ".": (0, 0), "^": (0, -1), "/": (1, -1)}
FIRST_MOVES, MOVE_INDEX = np.unique(np.minimum(MOVES, [1, 0]), axis=0, return_inverse=True)
"""The down key does nothing."""
STEPS = 16
DEATH, PRIZE, BRINK, JUMP_COST = 300.0, 100.0, 5.0, 1.0
"""In pixels of progress. The brink is where a step more would take the player's centre off its ledge."""
HASTE = 0.05
"""The cost of each step that a plan takes."""
PACE = 0.01
"""With nothing to gain, going on is better than turning back, and that than standing still."""


def pixels_at(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Flat indices into (N, 64, 64) of (N, moves, sequels) positions. The frame's edges go on for ever."""
    rows, columns = (np.minimum(np.maximum(along.astype(int), 0), SIZE - 1) for along in (y, x))
    return (np.arange(len(x))[:, None, None] * SIZE + rows) * SIZE + columns


def painted_velocity(frames: np.ndarray) -> np.ndarray:
    """The (2, N) velocity, from -1 to 1 of the top speed, that `paint_vel_info` shows as two grey squares."""
    return (frames[:, 4, [4, 18], 0].T / 127 - 1) * [[1], [-1]]


def plans_of(sequels: Iterable[str]) -> np.ndarray:
    """The (steps, 2, moves, sequels) keys of each first move and each sequel, whose last sign is held."""
    keys = [[KEYS[sign] for sign in sequel.ljust(STEPS - 1, sequel[-1])] for sequel in sequels]
    return np.array([[[move, *sequel] for sequel in keys] for move in FIRST_MOVES], np.float32).transpose(2, 3, 0, 1)


@dataclass(frozen=True)
class Platformer:
    """A game whose player is a tile square.

    Attributes:
        tile: In pixels.
        jump: The speed of take-off, in tiles a step.
        row: Where the camera keeps the player's centre.
        plans: From `plans_of`.
    """

    tile: float
    jump: float
    row: int
    plans: np.ndarray

    def values(
        self,
        frames: np.ndarray,
        column: np.ndarray,
        *,
        walls: np.ndarray,
        deadly: np.ndarray,
        prizes: np.ndarray,
        costs: np.ndarray,
        crouched: np.ndarray | None = None,
    ) -> np.ndarray:
        """The (N, 9) value of the best plan that each move begins. A plan ends on landing.

        Args:
            frames: With the velocity painted.
            column: (N,), of the player's centre.
            walls: (N, 64, 64).
            deadly, prizes: (N, 64, 64), where the player's centre dies and where it wins.
            costs: (N, 64, 64), of coming to rest with the centre there. The last row is for a fall out of sight.
            crouched: (N,), whether a jump is ready, in a game where the player jumps on letting go of the key.
        """
        half, rows = int(self.tile / 2), np.arange(SIZE, dtype=np.int16)[:, None]
        solid, sides = widened(walls, half - 1, 0), widened(walls, half, half - 1)
        floors = np.minimum.accumulate(np.where(solid, rows - half, 4 * SIZE)[:, ::-1], 1)[:, ::-1].copy()
        ceilings = np.maximum.accumulate(np.where(solid, rows + 1 + half, -SIZE), 1)

        zeros = np.zeros((len(frames), *self.plans.shape[2:]), np.float32)
        run, jump, gravity = np.array([RUN, self.jump, GRAVITY], np.float32) * self.tile
        vx, vy = (painted_velocity(frames) * [[run], [jump]]).astype(np.float32)[..., None, None]
        x, y = zeros + column.astype(np.float32)[:, None, None], zeros + self.row
        feet = pixels_at(x, y + half)
        standing = np.where(vy == 0, widened(solid, 1, 0).take(feet), solid.take(feet) & (vy > 0))
        heading = np.where((vx < 0) | sides.take(pixels_at(x + 1, y)), -1, 1)[:, 0, :1]
        ready = None if crouched is None else crouched[:, None, None]
        playing, duration, ends = zeros == 0, zeros, deadly | prizes
        for across, down in self.plans:
            leaps = standing & (down < 0)
            if ready is not None:
                leaps, ready = standing & ready & (down == 0), leaps
            vx = vx + playing * (AIR_GRIP + standing * (GRIP - AIR_GRIP)) * (run * across - vx)
            vy = (vy + gravity) * ~standing - jump * leaps
            vx *= ~sides.take(pixels_at(x + vx, y))
            x = x + playing * vx
            here = pixels_at(x, y)
            floor, ceiling = floors.take(here), ceilings.take(here)
            y = np.minimum(np.maximum(y + playing * vy, ceiling), floor)
            vy, landed, standing = vy * (y > ceiling), ~standing & (y >= floor), y >= floor
            duration, playing = duration + playing, playing & ~landed & ~ends.take(pixels_at(x, y))

        here = pixels_at(x, y)
        rest = costs.take(pixels_at(x, floor)) + BRINK * ~walls.take(pixels_at(x + vx, floor + half))
        cost = np.select([deadly.take(here), prizes.take(here)], [DEATH, -PRIZE], rest)
        best = (cost + HASTE * duration + JUMP_COST * (self.plans[:, 1] < 0).any(0)).min(2)
        return PACE * (2 * np.abs(MOVES[:, 0]) + heading * MOVES[:, 0]) - best[:, MOVE_INDEX.ravel()]
