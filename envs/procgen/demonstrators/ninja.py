"""Ninja: begin the run or jump that lands furthest to the right, or on the mushroom, and touches no bomb."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, among, shade, shades, widened
from latent_actions.envs.procgen.demonstrators.platforms import Platformer, plans_of
from latent_actions.envs.procgen.demonstrators.script import STAY, key_scores

TWIN = {"restrict_themes": True, "paint_vel_info": True}
MUSHROOM, WALL = shade(1), shade(20)
HAZARDS = [shade(kind) for kind in (6, 14, *range(54, 59))]
"""Bombs, the bombs that line the pit, and five pictures of an explosion."""
CHARGE_BAR, CHARGE_GREEN = np.s_[:, 55, 3, 1], 245
"""The up key fills a bar in the corner, and the player jumps on letting go."""

CENTRE = SIZE // 2
SEQUELS = [start + flight for start in ("", "^", "/", ">/") for flight in (">", ".", "<", ">>>><")]
GAME = Platformer(tile=SIZE / 10, jump=1.25, row=CENTRE, plans=plans_of(SEQUELS))
HEIGHT, FALL = 0.5, 100.0
"""What height counts for beside progress, since a low ledge may be a dead end, and the cost of having no ground."""
FAITH = 8.0
"""What a leap out of the frame from the end of a ledge is worth: the next ledge may be out of sight."""

ROWS, COLUMNS = np.indices((SIZE, SIZE))
COSTS = (HEIGHT * ROWS - COLUMNS + FALL * (ROWS == SIZE - 1)).astype(np.float32)


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    picture = shades(frames)
    # All of the player's own ledge is as good as its far end, so that the player turns back for another run-up.
    end = CENTRE + np.logical_and.accumulate(picture[:, CENTRE + 4, CENTRE:] == WALL, 1).sum(1)
    costs = np.tile(COSTS, (len(frames), 1, 1))
    costs[:, CENTRE] = COSTS[CENTRE, np.clip(np.arange(SIZE), end[:, None], SIZE - 1)]
    costs[:, -1, -1] = np.where(end < CENTRE + GAME.tile, costs[:, CENTRE, 0] - FAITH, FALL)
    moves = GAME.values(
        frames,
        np.full(len(frames), CENTRE),
        walls=picture == WALL,
        deadly=widened(among(picture, HAZARDS), 3, 3),
        prizes=widened(picture == MUSHROOM, 2, 2),
        costs=costs,
        crouched=frames[CHARGE_BAR] == CHARGE_GREEN,
    )
    # Every special key throws a star, which is never needed.
    return key_scores(moves, *[moves[:, STAY] - 1] * 6)
