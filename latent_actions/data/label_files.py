"""Writing labels as a CSV file, in the format that `labelled` reads."""

import csv
import io
from pathlib import Path

import numpy as np

from latent_actions.data.trajectories import Trajectories
from latent_actions.storage.files import replacing


def write_labels(path: Path, data: Trajectories, codes: np.ndarray, actions: np.ndarray | None) -> None:
    """One row for each transition, by file for videos and images and otherwise by episode. All counts start at zero."""
    by_file = data.capture.source == "frames" and all(e.source and e.first_frame is not None for e in data.episodes)
    skip, row = data.capture.frame_skip, 0
    with replacing(path) as file:
        file.write(f"{'file' if by_file else 'episode'},step,action,code\n".encode())
        for index, episode in enumerate(data.episodes):
            name, start = (episode.source, episode.first_frame or 0) if by_file else (index, 0)
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(
                (name, start + step * skip, "" if actions is None else actions[row + step], codes[row + step])
                for step in range(len(episode))
            )
            file.write(text.getvalue().encode(errors="replace"))
            row += len(episode)
