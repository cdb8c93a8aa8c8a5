"""A person's game of Ms. Pac-Man, from Atari-HEAD, in grey at 84×84."""

import csv
from collections import Counter
from itertools import groupby

import gymnasium as gym
import numpy as np
from PIL import Image

from benchmarks.tasks import published
from benchmarks.tasks.atari import SIZE, SKIP
from latent_actions.data import Trajectories

TRIAL = "RZ_5037271"
TRAINING, TEST = range(4, 13_000, SKIP), range(13_200, 17_310, SKIP)
"""The frames at which transitions begin. The game was recorded at the emulator's 60 frames a second."""


def ms_pacman(starts: range) -> Trajectories:
    """A transition's action is the commonest of its frames': up, right, left or down.

    The published table leaves out the frames with any other key, and some more. An episode ends at a transition with
    no frame in the table, so every stored action is known.
    """
    folder = published.folder(published.ATARI_HEAD)
    with (folder / "Data_handling" / "finaldf.csv").open(newline="") as file:
        keys = {int(row["frame_id"].rpartition("_")[2]): int(row["action"]) for row in csv.DictReader(file)}

    def pressed(start: int) -> Counter[int]:
        return Counter(keys[number] for number in range(start, start + SKIP) if number in keys)

    def frame(number: int) -> np.ndarray:
        with Image.open(folder / f"final_data/ms_pacman/highscore/frames/{TRIAL}_{number}.png") as image:
            return np.asarray(image.convert("L").resize((SIZE, SIZE), Image.Resampling.BOX))

    stretches = [list(stretch) for known, stretch in groupby(starts, lambda start: bool(pressed(start))) if known]
    return Trajectories.from_episodes(
        [np.stack([frame(number) for number in (*stretch, stretch[-1] + SKIP)]) for stretch in stretches],
        [[pressed(start).most_common(1)[0][0] for start in stretch] for stretch in stretches],
        action_space=gym.spaces.Discrete(4),
    )
