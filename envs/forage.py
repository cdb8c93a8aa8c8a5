"""`LatentActions/Forage-v0`: collect food and avoid hazards, from pixels."""

import gymnasium as gym
import numpy as np

from latent_actions.envs.world import World, WorldEnv, WorldVectorEnv, environment_shift
from latent_actions.errors import require_at_least

SIZE, SPRITE, STRIDE = 64, 7, 3
FAR_EDGE = SIZE - SPRITE
REACH = 4
FOOD, HAZARDS = 5, 3
VALUES = np.array([1.0] * FOOD + [-1.0] * HAZARDS)
# Positions are the (row, column) of a sprite's top left corner.
MOVES = STRIDE * np.array([[0, 0], [0, -1], [0, 1], [1, 0], [-1, 0]])
SPACING = 8
ZOOM = 4
PIXEL = np.dtype("V3")

_ROWS, _COLUMNS = np.mgrid[:SPRITE, :SPRITE] - SPRITE // 2
_RADIUS = np.hypot(_ROWS, _COLUMNS)
DISC, DOT = _RADIUS < 3.5, _RADIUS < 2.5
EYES = (_ROWS == -1) & (np.abs(_COLUMNS) == 1)
CROSS = np.abs(np.abs(_ROWS) - np.abs(_COLUMNS)) + (_RADIUS > 3.7) <= 1
DIAMOND = np.abs(_ROWS) + np.abs(_COLUMNS) <= 3


def touching(players: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether each (..., 2) player position is within reach of the (..., 2) item that it broadcasts with."""
    offsets = np.abs(players - items)
    return (offsets[..., 0] <= REACH) & (offsets[..., 1] <= REACH)


def read_hidden_state(hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(N, D) → the player (N, 2), the items (N, 8, 2) with food first, and which items remain (N, 8)."""
    count = len(VALUES)
    items = hidden[:, 5 : 5 + 2 * count].reshape(-1, count, 2)
    return hidden[:, :2].astype(int), items.astype(int), hidden[:, 5 + 2 * count : 5 + 3 * count] > 0


class Forage(World):
    def __init__(self, copies: int, *, environment: int = 0, distractors: int = 0) -> None:
        require_at_least(0, distractors=distractors)
        self.environment, self.distractors = environment, distractors
        self.observation_space = gym.spaces.Box(0, 255, (SIZE, SIZE, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(len(MOVES))
        self._shift = environment_shift(environment, 5)
        self._level = np.zeros(copies, int)
        self._tint = np.zeros((copies, 3))
        self._background = np.zeros((copies, SIZE, SIZE, 3), np.uint8)
        self._player = np.zeros((copies, 2), int)
        self._items = np.zeros((copies, len(VALUES), 2), int)
        self._remaining = np.zeros((copies, len(VALUES)), bool)
        self._drifters = np.zeros((copies, distractors, 2), int)
        self._velocities = np.zeros((copies, distractors, 2), int)
        self._colours = np.zeros((copies, distractors, 3), np.uint8)

    def reset(self, copy: int, rng: np.random.Generator) -> None:
        self._level[copy] = rng.integers(2**31)
        rng = np.random.default_rng(self._level[copy])
        places = self._scatter(rng)
        self._player[copy], self._items[copy], self._remaining[copy] = places[0], places[1:], True
        self._tint[copy] = np.clip(70 + 35 * self._shift[2:] + 20 * rng.normal(size=3), 15, 140)
        self._background[copy] = _texture(self._tint[copy], rng)
        self._drifters[copy] = rng.integers(FAR_EDGE + 1, size=(self.distractors, 2))
        velocities = rng.integers(-3, 4, size=(self.distractors, 2))
        self._velocities[copy] = velocities + (velocities == 0).all(1, keepdims=True)
        self._colours[copy] = rng.integers((40, 40, 150), (200, 200, 256), size=(self.distractors, 3))

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._player = np.clip(self._player + MOVES[actions], 0, FAR_EDGE)
        taken = self._remaining & touching(self._player[:, None], self._items)
        self._remaining &= ~taken
        ahead = self._drifters + self._velocities
        self._velocities[(ahead < 0) | (ahead > FAR_EDGE)] *= -1
        self._drifters += self._velocities
        return taken @ VALUES, self._remaining[:, :FOOD].sum(1) == 0

    def observe(self) -> np.ndarray:
        frames = self._background.copy()
        everyone = np.arange(len(frames))
        for index in range(self.distractors):
            _stamp(frames, everyone, self._drifters[:, index], DIAMOND, self._colours[:, index, None])
        for kind, shape, colour in ((VALUES > 0, DOT, (70, 235, 90)), (VALUES < 0, CROSS, (240, 60, 50))):
            copies, items = np.nonzero(self._remaining & kind)
            _stamp(frames, copies, self._items[copies, items], shape, colour)
        _stamp(frames, everyone, self._player, DISC, (250, 225, 120))
        _stamp(frames, everyone, self._player, EYES, (30, 25, 20))
        return frames

    def describe(self) -> dict[str, np.ndarray]:
        copies = len(self._level)
        parts = (self._player, self._tint, self._items, self._remaining, self._drifters, self._velocities)
        return {
            "hidden_state": np.concatenate([part.reshape(copies, -1) for part in parts], 1, dtype=np.float32),
            "environment": np.full(copies, self.environment),
            "level": self._level.copy(),
        }

    def draw(self) -> np.ndarray:
        return self.observe().repeat(ZOOM, 1).repeat(ZOOM, 2)

    def _scatter(self, rng: np.random.Generator) -> np.ndarray:
        """The player and then the items, all apart. The shift leans them all, and so every step, to one side."""
        lean = 2.0 ** self._shift[:2]
        places: list[tuple[int, int]] = []
        while len(places) <= len(VALUES):
            for row, column in (rng.beta(lean, 1 / lean, size=(16, 2)) * FAR_EDGE).round().astype(int).tolist():
                if not places:
                    places.append((row - row % STRIDE, column - column % STRIDE))
                elif all(max(abs(row - r), abs(column - c)) >= SPACING for r, c in places):
                    places.append((row, column))
        return np.array(places[: len(VALUES) + 1])


def _texture(tint: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Coloured waves under tiles of random size and brightness."""
    phases = np.exp(1j * (rng.normal(0, 0.15, (2, 3, 1)) * np.arange(SIZE) + rng.uniform(0, 2 * np.pi, (2, 3, 1))))
    waves = (phases[0, :, :, None] * phases[1, :, None, :]).real.reshape(3, -1).T @ rng.normal(0, 9, (3, 3))
    cells = np.arange(SIZE) // rng.integers(2, 12)
    tiles = rng.normal(0, 7, (cells[-1] + 1,) * 2)[:, cells.repeat(3)][cells]
    # Whole rows, since NumPy is slow to broadcast along an axis of three.
    rows = np.tile(tint, SIZE) + waves.reshape(SIZE, -1) + tiles
    return rows.clip(0, 255).astype(np.uint8).reshape(SIZE, SIZE, 3)


def _stamp(frames: np.ndarray, copies: np.ndarray, corners: np.ndarray, shape: np.ndarray, colour: object) -> None:
    """One index for each whole pixel is several times faster than three for its channels."""
    rows, columns = np.nonzero(shape)
    starts = SIZE * (SIZE * copies + corners[:, 0]) + corners[:, 1]
    pixels, paint = frames.view(PIXEL).reshape(-1), np.asarray(colour, np.uint8).view(PIXEL)[..., 0]
    pixels[starts[:, None] + (SIZE * rows + columns)] = paint


class ForageEnv(WorldEnv):
    """A yellow forager collects five green dots and avoids three red crosses, on a new level each episode.

    Action space:
        `Discrete(5)`: stay, left, right, down, up, by 3 pixels. A move into the border does nothing.

    Observation space:
        `Box(0, 255, (64, 64, 3), uint8)`.

    Rewards:
        +1 for food and -1 for a hazard. Either vanishes when touched.

    Starting state:
        Player, items and a textured background are drawn from the level's number.

    Episode end:
        Termination when the food is gone; truncation after 80 steps.

    Info:
        `level`, `environment` and `hidden_state`: the player (2), the background's tint (3), the items'
        positions (16), which items remain (8), then the distractors' positions and velocities.

    Arguments:
        environment: 0 is centred; 1 and 2 lean everything downwards and to the right; 3 to 5 raise the
            background's red, green and blue; higher ones mix these.
        distractors: The number of harmless diamonds that bounce around the screen.
    """

    world_class = Forage


class ForageVectorEnv(WorldVectorEnv):
    """The natively batched `ForageEnv`."""

    world_class = Forage
