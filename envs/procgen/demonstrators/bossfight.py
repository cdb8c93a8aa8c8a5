"""Bossfight: dodge near a bottom corner while the shield is up, then get under the boss and fire."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.dodging import at, clearances, paths, shot_danger
from latent_actions.envs.procgen.demonstrators.frames import PLAYER, SIZE, among, player_box, shade, shades
from latent_actions.envs.procgen.demonstrators.script import STAY, key_scores

SHIP, BOSS = ([shade(kind, theme) for theme in range(4)] for kind in (0, 2))
SHOTS, METEORS = [shade(4, theme) for theme in range(3)], [shade(7, theme) for theme in range(8)]
"""The shield hides the boss, and has the colour of one of the meteors."""
HOME_ROW, HOME_WEIGHT = 61.0, 0.3
SIDELINE = 7.0
"""How far from the nearer side to wait, where the shots are furthest apart."""
AIM = 12.0
"""How far to the side of the boss's centre a shot is still worth firing."""
CLEARANCE = 4
SHOT_DANGER, CRASH_DANGER = 8.0, 10.0


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    picture, before = shades(frames), shades(previous)
    (centre, size), (earlier, _) = (player_box(PLAYER * among(shown, SHIP)) for shown in (picture, before))
    routes, boss, meteors = paths(centre, earlier, size), among(picture, BOSS), among(picture, METEORS)
    crash = (CLEARANCE - at(clearances(boss | meteors, CLEARANCE), routes[:, :, 1, :2])).sum(2)
    shots = shot_danger(routes, size, among(picture, SHOTS), among(before, SHOTS))

    exposed = np.reshape(boss.any((1, 2)), (-1, 1))
    refuge = np.where(centre[:, :1] < SIZE / 2, SIDELINE, SIZE - SIDELINE)
    column = np.where(exposed, player_box(PLAYER * boss)[0][:, :1], refuge)
    x, y = np.moveaxis(routes[:, :, 0, 0], 2, 0)
    astray = np.abs(x - column)
    costs = HOME_WEIGHT * (np.abs(y - HOME_ROW) + astray)
    moves = -(costs + SHOT_DANGER * shots + CRASH_DANGER * crash)
    on_target = (exposed & (astray < AIM))[:, STAY]
    return key_scores(moves, moves[:, STAY] + np.where(on_target, 1, -1))
