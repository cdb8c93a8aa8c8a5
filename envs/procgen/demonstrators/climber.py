"""Climber: jump from ledge to ledge up to the lowest coin, and pace the ledge until there is such a jump."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, among, shade, shades, widened
from latent_actions.envs.procgen.demonstrators.platforms import Platformer, plans_of
from latent_actions.envs.procgen.demonstrators.script import key_scores

TWIN = {"restrict_themes": True, "paint_vel_info": True}
COIN = shade(1)
WALLS, CREATURES = [shade(15), shade(16)], [shade(6), shade(7)]
POSES = [shade(kind) for kind in (0, 9, 12, 13)]

SEQUELS = [start + flight for start in ("", "^") for flight in ("<", ">", ".", "...<", "...>", "<<<<>", ">>>><")]
GAME = Platformer(tile=SIZE / 16, jump=1.5, row=54, plans=plans_of(SEQUELS))
ROWS = np.arange(SIZE, dtype=np.int16)[:, None]
FALL = np.int16(10)
"""The cost of having no ground in sight."""


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    picture = shades(frames)
    player = among(picture[:, GAME.row], POSES)
    # A coin that is left behind is soon out of sight, and the level does not end without it.
    coins = picture == COIN
    row = (coins.any(2, keepdims=True) * ROWS).max(1, keepdims=True)
    lowest = coins & (row - GAME.tile < ROWS)
    values = GAME.values(
        frames,
        player.argmax(1) + GAME.tile / 2,
        walls=among(picture, WALLS),
        deadly=widened(among(picture, CREATURES), 5, 2),
        prizes=widened(lowest, 1, 1),
        costs=(np.abs(ROWS - row) + FALL * (ROWS == SIZE - 1)).repeat(SIZE, 2),
    )
    return key_scores(values)
