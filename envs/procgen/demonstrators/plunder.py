"""Plunder: get ahead of the nearest ship of the kind shown in the corner and fire, one ball at a time."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, among, boxes, shade, shades, velocities_of
from latent_actions.envs.procgen.demonstrators.script import MOVES, STAY, key_scores

SHIPS, BALL = [shade(7, theme) for theme in range(6)], shade(1)
SEA, DECK, LEGEND = 28, 58, 6
"""The row above which the ships sail, the player's row, and the column in that row which shows what to sink."""
RADIUS, STRIDE, LEFTMOST = 4.8, 2.0, 17.6
LEAD = 0.2
"""How far a ship of middling speed sails while a ball flies one pixel."""
AIM, BERTH = 3.0, 7.0
"""How near a ball must pass to the middle of a target, and how far from that of any other ship in front of it."""


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    picture = shades(frames)
    ships, before = (boxes(shown[:, :SEA], SHIPS) for shown in (picture, shades(previous)))
    x = SIZE - among(picture[:, DECK, ::-1], SHIPS).argmax(1)[:, None] - RADIUS
    heading, (columns, rows) = np.sign(velocities_of(ships, before)[..., 0]), np.moveaxis(ships.centres, 2, 0)
    meetings = columns + heading * LEAD * (DECK - rows)
    wanted = ships.shades == picture[:, DECK, LEGEND, None]
    targets = ships.present & wanted & (meetings > LEFTMOST - AIM) & (meetings < SIZE - RADIUS + AIM)

    misses = np.abs(meetings - x)
    nearest = np.where(targets, misses, np.inf).argmin(1)[:, None]
    goal = np.where(targets.any(1, keepdims=True), np.take_along_axis(meetings, nearest, 1), (LEFTMOST + SIZE) / 2)
    moves = -np.maximum(np.abs(x + STRIDE * MOVES[:, 0] - goal), STRIDE) / STRIDE

    # A slow ship does not move a pixel on every step, and then its heading is unknown.
    hit = rows.max(1, where=targets & (heading != 0) & (misses < AIM), initial=0)
    spared = rows.max(1, where=ships.present & ~wanted & (misses < BERTH), initial=0)
    fire = (hit > spared) & ~(picture[:, SEA - 8 :] == BALL).any((1, 2))
    return key_scores(moves, np.where(fire, moves.max(1) + 1, moves[:, STAY] - 1))
