"""Labels as a CSV file."""

from pathlib import Path

import numpy as np

from latent_actions.data.trajectories import Trajectories
from latent_actions.files import replacing


def write_labels(path: Path, data: Trajectories, codes: np.ndarray, actions: np.ndarray | None) -> None:
    """One row for each transition. Episodes, steps and actions count from zero."""
    places = ((index, step) for index, episode in enumerate(data.episodes) for step in range(len(episode)))
    with replacing(path) as file:
        file.write(b"episode,step,action,code\n")
        for row, (episode, step) in enumerate(places):
            file.write(f"{episode},{step},{'' if actions is None else actions[row]},{codes[row]}\n".encode())
