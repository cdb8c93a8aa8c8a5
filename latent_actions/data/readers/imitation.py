"""The trajectories of the `imitation` library: a table with a row for each, or its older `.npz` of all joined."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from latent_actions.data.episode import Episode
from latent_actions.data.readers.arrays import episodes_from_arrays
from latent_actions.data.readers.arrow import as_array, is_list, pyarrow
from latent_actions.data.readers.context import ReadContext

NPZ_KEYS = {"obs", "acts", "indices", "terminal"}


def is_trajectories(table: Any) -> bool:
    return {"obs", "acts", "infos", "terminal"} <= set(table.column_names) and is_list(table["infos"])


def episodes(table: Any, source: str, context: ReadContext) -> Iterator[Episode]:
    """The `infos` are pickled as JSON, and stay unread."""
    names = [name for name in ("obs", "acts", "rews") if name in table.column_names]
    lengths = pyarrow("compute").list_value_length(table["acts"]).to_numpy()
    rows = (batch.slice(row, 1) for batch in table.to_batches() for row in range(len(batch)))
    for row, ending in zip(rows, endings(table["terminal"].to_numpy(), lengths), strict=True):
        arrays = {name: as_array(row[name][0].values, name) for name in names}
        for episode in episodes_from_arrays(arrays, source, context):
            yield replace(episode, ending=ending, first_frame=None)


def endings(terminal: np.ndarray, lengths: np.ndarray) -> list[Any]:
    """`terminal` is set at a time limit too, which only the longest episodes can have reached."""
    return np.where(terminal, np.where(lengths < lengths.max(initial=0), "terminated", "unknown"), "truncated").tolist()


def with_flags(arrays: dict[str, Any]) -> dict[str, Any]:
    """The `.npz` splits the steps at `indices`, and has one `terminal` for each episode."""
    if not arrays.keys() >= NPZ_KEYS or arrays["terminal"].shape != (arrays["indices"].shape[0] + 1,):
        return arrays
    steps, terminal, indices = arrays["acts"].shape[0], arrays["terminal"][:], arrays["indices"][:]
    last = np.append(indices, steps).astype(np.int64) - 1
    ended = np.array(endings(terminal, np.diff(last, prepend=-1)))
    flags = {"terminal": last[ended == "terminated"], "timeout": last[ended == "truncated"], "done": last}
    kept = {name: array for name, array in arrays.items() if name not in ("indices", "infos")}
    return kept | {name: np.isin(np.arange(steps), rows) for name, rows in flags.items()}
