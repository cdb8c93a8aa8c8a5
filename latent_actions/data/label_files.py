"""Writing labels as a CSV file, in the format that `labelled` reads."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from latent_actions.data.readers.labels import named_episodes
from latent_actions.data.trajectories import Trajectories
from latent_actions.spaces import action_spec
from latent_actions.storage.tables import write_rows

HEADING = rb"(file|episode),step,action(,code|,number|_0)"
"""How such a file begins."""


def write_labels(
    path: Path,
    data: Trajectories,
    codes: np.ndarray | None,
    actions: np.ndarray | None,
    space: spaces.Space | None = None,
) -> None:
    """One row for each transition, by file wherever the episodes know theirs. Steps count from zero.

    Args:
        codes: (N,), or None to leave that column empty.
        actions: (N,) or (N, D) as episodes hold them, or None likewise. They are written in `space`'s own numbers.
    """
    if actions is not None and isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        actions = actions + np.ravel(space.start)
    vectors = actions is not None and actions.ndim == 2
    parts = [np.full(len(data), None)] if actions is None else list(actions.reshape(len(data), -1).T)
    names = [f"action_{index}" for index in range(len(parts))] if vectors else ["action"]
    columns = zip(places(data), *parts, np.full(len(data), None) if codes is None else codes, strict=True)
    heading = [scope_of(data), "step", *names, "code"]
    write_rows(path, chain([heading], ([*place, *values] for place, *values in columns)))


def write_blanks(path: Path, data: Trajectories, rows: np.ndarray, space: spaces.Space | None) -> None:
    """These transitions, numbered from 1, with empty cells for a person to put their actions in."""
    shape = () if space is None else action_spec(space).shape
    names = [f"action_{index}" for index in range(shape[0])] if shape else ["action"]
    blanks = ([*place, *[None] * len(names), number] for number, place in enumerate(places_of(data, rows), 1))
    write_rows(path, chain([[scope_of(data), "step", *names, "number"]], blanks))


def scope_of(data: Trajectories) -> str:
    """What a step is counted within."""
    return "file" if all(episode.source for episode in data.episodes) else "episode"


def places(data: Trajectories) -> Iterator[tuple[Any, int]]:
    """Each transition's file or episode, and its step."""
    by_file = scope_of(data) == "file"
    for index, (episode, own, first) in enumerate(named_episodes(data.episodes)):
        name, start = (own, first) if by_file else (index, 0)
        yield from ((name, start + step * data.capture.frame_skip) for step in range(len(episode)))


def places_of(data: Trajectories, rows: np.ndarray) -> list[tuple[Any, int]]:
    wanted = set(rows.tolist())
    found = {row: place for row, place in enumerate(places(data)) if row in wanted}
    return [found[row] for row in rows.tolist()]
