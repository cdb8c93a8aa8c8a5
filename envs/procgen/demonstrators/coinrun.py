"""Coinrun: look ahead along a few runs and jumps, and begin the one that gets furthest and touches no hazard."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, among, shade, shades, widened
from latent_actions.envs.procgen.demonstrators.platforms import pixels_at
from latent_actions.envs.procgen.demonstrators.script import MOVES, key_scores

TWIN = {"restrict_themes": True, "paint_vel_info": True}
"""With one theme each kind of object has one colour; here themes change no sizes, so the twin stays in step."""
COIN, CRATE = shade(1), shade(20)
GROUND = [shade(15), shade(16)]
HAZARDS = [shade(kind) for kind in (2, 3, 6, 7, 17, 18)]
"""Two pictures each of saws, creatures and lava."""

TILE = SIZE / 13
RUN, JUMP, GRAVITY = 0.5 * TILE, 1.5 * TILE, 0.2 * TILE
GRIP, AIR_GRIP = 0.2, 0.03
CENTRE, FEET = SIZE // 2, 3
"""Where the camera keeps the player, and how many rows below that the ground begins."""

SEQUELS = (
    ">>>>>>>>>>>>>>>>",
    "................",
    "<<<<<<<<........",
    ">>>>>><<<<<<<<<<",
    ">^>>>>>>>>>>>>>>",
    ">>>>^>>>>>>>>>>>",
)
"""What may follow the first move, one sign a step; ^ jumps to the right."""
KEYS = {">": (1, 0), "<": (-1, 0), ".": (0, 0), "^": (1, -1)}
PLANS = np.array([[[move, *map(KEYS.get, sequel)] for sequel in SEQUELS] for move in MOVES])
"""(moves, sequels, steps, 2)."""
DISCOUNT = 0.93
EAGERNESS = 0.05
"""A bonus for pressing right, without which the player may wait for ever in front of an obstacle."""
DEATH, CLOSE_CALL, JUMP_COST = 200.0, 6.0, 0.3
"""In pixels of distance from the coin."""


def _floors(surfaces: np.ndarray) -> np.ndarray:
    """The row in which the player's centre comes to rest if it falls from each pixel."""
    rests = np.pad(widened(surfaces, 1, 0)[:, FEET:], ((0, 0), (0, FEET), (0, 0)))
    rows = np.where(rests, np.arange(SIZE, dtype=np.uint8)[:, None], np.uint8(2 * SIZE))
    return np.minimum.accumulate(rows[:, ::-1], 1)[:, ::-1].copy()


def _paths(frames: np.ndarray, picture: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The player's (N, moves, sequels) x and y after each step of each plan."""
    ground, crates = among(picture, GROUND), picture == CRATE
    walls, floors = widened(ground, 2, 1), _floors(ground | (crates & ~np.roll(crates, 1, 1)))
    # The velocity is painted as two grey squares in the corner.
    vx, vy = (scale * (frames[:, 4, at, 0, None, None] / 127 - 1) for at, scale in ((4, RUN), (18, -JUMP)))
    x = y = np.full((len(frames), *PLANS.shape[:2]), float(CENTRE))
    underfoot = (ground | crates)[:, CENTRE + FEET, CENTRE - 3 : CENTRE + 3].any(1)
    standing = underfoot[:, None, None] & (vy == 0)
    paths = []
    for across, down in PLANS.transpose(2, 3, 0, 1):
        vx = vx + np.where(standing, GRIP, AIR_GRIP) * (RUN * across - vx)
        vy = np.where(standing & (down < 0), -JUMP, np.minimum(vy + GRAVITY, JUMP))
        vx = vx * ~walls.take(pixels_at(x + vx, y))
        x = x + vx
        floor = floors.take(pixels_at(x, y))
        # The player can only jump again a step after landing.
        standing = (y >= floor) & (vy >= 0)
        y, vy = np.minimum(y + vy, floor), vy * ~standing
        paths.append((x, y))
    return paths


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    picture = shades(frames)
    coin, deadly = picture == COIN, widened(among(picture, HAZARDS), 3, 3)
    close, won = widened(deadly, 2, 1), widened(coin, 1, 2)
    goal = np.where(coin.any((1, 2)), coin.any(1).argmax(1) + TILE / 2, 2 * SIZE)[:, None, None]
    values, playing = np.zeros((len(frames), *PLANS.shape[:2])), np.ones((), bool)
    for step, (x, y) in enumerate(_paths(frames, picture)):
        pixels = pixels_at(x, y)
        values -= DISCOUNT**step * playing * (np.abs(x - goal) + TILE + CLOSE_CALL * close.take(pixels))
        died = playing & deadly.take(pixels)
        values -= DISCOUNT**step / (1 - DISCOUNT) * DEATH * died
        playing = playing & ~died & ~won.take(pixels)
    best = ((1 - DISCOUNT) * values - JUMP_COST * (PLANS[..., 1] < 0).any(2)).max(2)
    # Down drops through a crate, which is only worth it for a coin underneath.
    above_coin = (picture[:, CENTRE + FEET, CENTRE] == CRATE) & (np.abs(goal[:, 0, 0] - CENTRE) < TILE)
    return key_scores(best + EAGERNESS * MOVES[:, 0] + above_coin[:, None] * (MOVES[:, 1] > 0))
