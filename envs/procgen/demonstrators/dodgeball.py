"""Dodgeball: walk at the nearest enemy and throw when it is straight ahead, then leave by the door."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.dodging import at, clearances, paths, shot_danger
from latent_actions.envs.procgen.demonstrators.frames import player_box, shade, shades
from latent_actions.envs.procgen.demonstrators.grids import distances
from latent_actions.envs.procgen.demonstrators.script import MOVES, STAY, key_scores

TWIN = {"restrict_themes": True}
"""Otherwise one kind of enemy has the player's colour. Here themes change no sizes, so the twin stays in step."""
LAVA, OWN_BALL, ENEMY, ENEMY_BALL, OPEN_DOOR = (shade(kind) for kind in (1, 3, 4, 6, 7))
LAVA_CLEARANCE, ENEMY_CLEARANCE = 6, 8
"""From the player's centre, which is 3 pixels from its edge."""
RANGE = np.arange(2, 36, 2)
"""The distances at which to look for what a ball would hit."""
STAND_OFF = 7
"""How near to an enemy the player walks, in the 2-pixel cells on which it finds its way."""
SHOT_DANGER, CRASH_DANGER, AIM, THROW = 3.0, 4.0, 3.0, 6.0


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    picture, before = shades(frames), shades(previous)
    (centre, size), (earlier, _) = player_box(picture), player_box(before)
    routes, enemies = paths(centre, earlier, size), picture == ENEMY
    ends, fighting = routes[:, :, 0, 0], enemies.any((1, 2))[:, None]
    to_lava, to_enemy = clearances(picture == LAVA, LAVA_CLEARANCE), clearances(enemies, ENEMY_CLEARANCE)
    crash = (LAVA_CLEARANCE - at(to_lava, ends)) ** 2 + (ENEMY_CLEARANCE - at(to_enemy, ends)) ** 2 / 4
    shots = shot_danger(routes, size, picture == ENEMY_BALL, before == ENEMY_BALL)

    goals = (to_enemy < 3) | (picture == OPEN_DOOR)
    steps = distances(to_lava[:, ::2, ::2] >= LAVA_CLEARANCE - 1, goals[:, ::2, ::2])
    way = np.maximum(at(steps, ends), STAND_OFF * fighting)
    way = np.minimum(way - way.min(1, keepdims=True), 6)

    # A ball flies the way that the player last walked.
    flights = ends[:, :, None] + RANGE[:, None] * MOVES[:, None]
    hits = ((at(to_enemy, flights) <= 1) & np.logical_and.accumulate(at(to_lava, flights) > 1, 2)).any(2)
    hits &= ~(picture == OWN_BALL).any((1, 2))[:, None]
    heading = (np.sign(np.trunc(centre - earlier))[:, None] == MOVES).all(2)
    moves = -(way + SHOT_DANGER * shots + CRASH_DANGER * crash)
    return key_scores(moves + AIM * hits, moves[:, STAY] + np.where((hits & heading).any(1), THROW, -1))
