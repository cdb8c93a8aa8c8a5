"""Writing labels as a CSV file, in the format that `labelled` reads."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from latent_actions.data.trajectories import Trajectories
from latent_actions.storage.tables import write_rows

HEADING = rb"(file|episode),step,action(,code|_0)"
"""How such a file begins."""


def write_labels(path: Path, data: Trajectories, codes: np.ndarray | None, actions: np.ndarray | None) -> None:
    """One row for each transition, by file for videos and images and otherwise by episode. All counts start at zero.

    Args:
        codes: (N,), or None to leave that column empty.
        actions: (N,) or (N, D) as episodes hold them, or None likewise.
    """
    by_file = data.capture.source == "frames" and all(e.source and e.first_frame is not None for e in data.episodes)
    vectors = actions is not None and actions.ndim == 2
    parts = [np.full(len(data), None)] if actions is None else list(actions.reshape(len(data), -1).T)
    names = [f"action_{index}" for index in range(len(parts))] if vectors else ["action"]

    def places() -> Iterator[tuple[Any, int]]:
        for index, episode in enumerate(data.episodes):
            name, start = (episode.source, episode.first_frame or 0) if by_file else (index, 0)
            yield from ((name, start + step * data.capture.frame_skip) for step in range(len(episode)))

    columns = zip(places(), *parts, np.full(len(data), None) if codes is None else codes, strict=True)
    heading = ["file" if by_file else "episode", "step", *names, "code"]
    write_rows(path, chain([heading], ([*place, *values] for place, *values in columns)))
