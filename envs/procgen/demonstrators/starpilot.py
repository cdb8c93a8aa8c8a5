"""Starpilot: line up with the nearest ship and fire at it, unless a ship or a shot is about to hit."""

from dataclasses import replace

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import (
    BACKGROUND,
    PLAYER,
    SIZE,
    Boxes,
    boxes,
    shade,
    shades,
    velocities_of,
)
from latent_actions.envs.procgen.demonstrators.script import MOVES, STAY, key_scores

SHIPS, SHOT = [shade(4, theme) for theme in range(7)], shade(2)
"""One kind of ship has the player's colour. `restrict_themes` would cure that, but it resizes the finish line."""
RADIUS, STRIDE = 1.5, 2.5
STEPS = np.array([1, 2, 4, 6])
"""When to look for collisions, with the move's keys held for the first three steps."""
HOME, HOME_WEIGHT = 14.0, 0.2
"""The column to wait in, since most ships come from the right, and how much that matters beside lining up."""
CLEARANCE, DANGER = 5.0, 30.0
AIM = 3.5
"""How far above or below the line of fire a ship is still worth a shot."""
ACROSS = 0.3
"""What horizontal distance counts for in choosing the target."""


def _player_and_enemies(things: Boxes) -> tuple[np.ndarray, Boxes]:
    """The player is 3 pixels square, now and then 4. A ship is 4, unless the frame's edge cuts it."""
    at_edge = (np.abs(things.centres - SIZE / 2) + things.sizes / 2 >= SIZE / 2).any(2)
    doubt = np.maximum(things.sizes - 3, 0).sum(2) + 0.9 * at_edge + 1e-3 * np.abs(things.centres[..., 0] - HOME)
    player = np.arange(len(doubt)), np.where(things.shades == PLAYER, doubt, np.inf).argmin(1)
    others = things.shades.copy()
    others[player] = BACKGROUND
    return things.centres[player], replace(things, shades=others)


def _danger(paths: np.ndarray, enemies: Boxes, velocities: np.ndarray) -> np.ndarray:
    """How close each of the player's (N, moves, steps, 2) paths comes to the enemies', as (N, moves)."""
    games, slots = np.nonzero(enemies.present)
    theirs = enemies.centres[games, slots, None] + STEPS[:, None] * velocities[games, slots, None]
    gaps = np.abs(paths[games] - theirs[:, None]) - enemies.sizes[games, slots, None, None] / 2 - RADIUS
    nearness = np.maximum(1 - np.maximum(gaps[..., 0], gaps[..., 1]) / CLEARANCE, 0) ** 2
    danger = np.zeros(paths.shape[:2])
    np.add.at(danger, games, nearness @ (1 / STEPS))
    return danger


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    now, before = (boxes(shades(pixels), [PLAYER, *SHIPS, SHOT]) for pixels in (frames, previous))
    centre, enemies = _player_and_enemies(now)
    velocities = velocities_of(enemies, before)
    paths = np.clip(
        centre[:, None, None] + STRIDE * MOVES[:, None] * np.minimum(STEPS, 3)[:, None], RADIUS, SIZE - RADIUS
    )

    ships = enemies.present & (enemies.shades != SHOT)
    across, down = np.moveaxis(enemies.centres - centre[:, None], 2, 0)
    effort = np.where(ships, np.abs(down) + ACROSS * np.abs(across), np.inf)
    target = effort.argmin(1)[:, None]
    row = np.where(ships.any(1, keepdims=True), np.take_along_axis(enemies.centres[..., 1], target, 1), SIZE / 2)
    x, y = np.moveaxis(paths[:, :, 0], 2, 0)
    moves = -(np.abs(y - row) + HOME_WEIGHT * np.abs(x - HOME) + DANGER * _danger(paths, enemies, velocities)) / STRIDE

    in_line = ships & (np.abs(down) <= AIM + np.maximum(enemies.sizes[..., 1] - 4, 0) / 2)
    ranges = [np.abs(across).min(1, where=in_line & side, initial=2 * SIZE) for side in (across >= 0, across < 0)]
    right, left = (moves[:, STAY] + np.where(far < SIZE, 2.5 - far / SIZE, -1) for far in ranges)
    # Keys 11 to 14 do the same as key 9.
    return key_scores(moves, right, left, *[right - 1] * 4)
