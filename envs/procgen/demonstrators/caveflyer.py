"""Caveflyer: fly on where the cave is most open, make for the green ship once it shows, and shoot red ones in line."""

import numpy as np

from latent_actions.envs.procgen.demonstrators.frames import SIZE, widened
from latent_actions.envs.procgen.demonstrators.platforms import painted_velocity
from latent_actions.envs.procgen.demonstrators.script import MOVES, key_scores

TWIN = {"use_monochrome_assets": False, "paint_vel_info": True}
"""A flat rectangle would not show which way the ship points."""
SHIP = """
    ...........
    .....r.....
    .....r.....
    ...........
    ....#r#....
    .##.#.#.##.
    .##.#r#.##.
    .###...###.
    ...##r##...
    ....#r#....
    ...........
"""
"""The ship's red and pale parts when it points up, at two signs a pixel."""

# Positions and directions are complex numbers, x + iy from the frame's centre.
WAYS = np.exp(2j * np.pi * np.arange(32) / 32)
PLACES = np.arange(SIZE) - 31.5 + 1j * (np.arange(SIZE)[:, None] - 31.5)
HULL = np.s_[..., 29:35, 29:35]
RANGES = np.arange(3, 32, 2)
SPEED, DRIFT = 0.6, 0.6
"""The speed to make for, with 1 at half a tile a step, and how much of the present velocity to steer against."""
AIM, BRAKE, TURN = 0.8, 0.3, 0.4
"""The cosines of the widest angles at which to thrust forward and back, and the radians that a turn goes on for."""
STOPPING = 20.0
"""Firing leaves the ship adrift, for about this many pixels at a speed of 1."""
ONWARD, GOAL, CLEAR_GOAL = 12.0, 10.0, 40.0
"""In pixels of open space."""


def _sample(picture: np.ndarray, places: np.ndarray) -> np.ndarray:
    side = picture.shape[-1]
    rows, columns = (np.clip(along + side / 2, 0, side - 1).astype(int) for along in (places.imag, places.real))
    return picture[..., rows, columns]


PARTS = np.array([[".r#".index(sign) for sign in row] for row in SHIP.split()])
LOOKS = _sample(PARTS, -2j * PLACES[HULL] / WAYS[:, None, None])
"""The (ways, 6, 6) parts that show when the ship points each way."""


def _range(mask: np.ndarray) -> np.ndarray:
    """The (N, ways) distance to the first marked pixel."""
    return np.where(_sample(mask, WAYS[:, None] * RANGES), RANGES, SIZE // 2).min(2)


def preferences(frames: np.ndarray, previous: np.ndarray) -> np.ndarray:
    red, green, blue = colours = np.moveaxis(frames, 3, 0).astype(np.int16, order="C")
    colours[..., :13, :26] = colours[..., 13:14, :26]  # A guess at what the painted velocity hides.
    ship = np.where(blue[HULL] > 110, 2, red[HULL] > 2 * green[HULL] + 10)
    way = (ship[:, None] == LOOKS).sum((2, 3)).argmax(1)
    heading, velocity = WAYS[way], [1, 1j] @ painted_velocity(frames)

    # Exhaust and shots lack blue or red.
    solid = np.minimum(red, blue) > 64
    solid[HULL] = False
    walls = solid & (np.abs(green - red - 13) < 4) & (np.abs(green - blue) < 3)
    goal = (green > red + 50) & (green > blue + 30)
    hazards = solid & ~walls & ~widened(goal, 4, 4)
    to_hazard, to_goal = _range(widened(hazards, 5, 5)), _range(widened(goal, 1, 1))
    room = np.minimum(_range(widened(walls, 2, 2)), to_hazard)

    onward = (WAYS.conj() * (heading + velocity)[:, None]).real
    in_sight = to_goal < SIZE // 2
    appeal = room + to_hazard + ONWARD * onward + in_sight * (GOAL + CLEAR_GOAL * (to_goal <= room))
    push = (SPEED * WAYS[appeal.argmax(1)] - DRIFT * velocity) / heading
    angle = np.angle(push)[:, None]
    thrust = np.select([MOVES[:, 1] < 0, MOVES[:, 1] > 0], [np.cos(angle) - AIM, -np.cos(angle) - BRAKE])
    moves = thrust - np.abs(angle - TURN * MOVES[:, 0])

    to_target, to_wall = (_range(mask)[np.arange(len(way)), way] for mask in (solid & (red > green + 50), walls))
    fire = (to_target < SIZE // 2) & (to_target <= to_wall) & (np.abs(velocity) * STOPPING < to_target)
    return key_scores(moves, moves.max(1) + np.where(fire, 1, -1))
