"""Rows that only fill a table: after an episode's end, or in a buffer that was never full."""

from typing import Any

import numpy as np

from latent_actions.data.checks.continuity import JUMP, Continuity, equal_rows
from latent_actions.data.episode import blocks, could_be_image, is_image
from latent_actions.data.readers.boundaries import Boundaries
from latent_actions.data.spool import spooled

LONG = 8


def without_empty_rows(part: Any, empty: np.ndarray) -> Any:
    """Vectors with zeros in the rows that are NaN throughout, which are marked in `empty`."""
    if part.dtype.kind != "f" or could_be_image(part.shape[1:]) or part.shape[0] != len(empty):
        return part
    rows = spooled(blocks(part))
    missing = np.concatenate([np.isnan(block).reshape(len(block), -1).all(1) for block in blocks(rows)])
    rows[missing], empty[missing] = 0, True
    return rows


def padding(
    observations: np.ndarray, following: np.ndarray | None, marks: Boundaries, *, batched: bool, ragged: bool
) -> np.ndarray:
    """A mask of the runs of equal rows that are blank or repeat an episode's last, and stand where padding would.

    In one of several runs that are `batched` to one length, an episode may end with no flag. In one of several that are
    `ragged`, copies are the demonstrator at rest.
    """
    arrays = [observations] if following is None else [observations, following]
    repeated = np.all([equal_rows(array[1:], array[:-1]) for array in arrays], 0) & ~marks.own[:-1]
    first = np.flatnonzero(np.append(True, ~repeated))
    last = np.append(first[1:], len(observations)) - 1
    ends = np.pad(marks.flagged & ~np.append(False, marks.flagged[:-1]), (2, 0))
    at_end, after_end, after_final = ends[first + 2], ends[first + 1], ends[first]
    trailing, long = marks.own[last], last - first >= LONG
    blank = np.all([_blank(array)[first] for array in arrays], 0) & ((first > 0) | ~trailing | long)
    placed = trailing | after_end | after_final
    if (leading := blank & (last > first) & np.roll(trailing, 1) & ~trailing).any():
        placed[leading] = Continuity(observations, last[:-1][~trailing[:-1]]).sizes(last[leading]) > JUMP
    lone = np.flatnonzero(blank & (first == last) & ~(after_end | after_final))
    # A state that is blank by nature turns up anywhere, or as an episode's last.
    blank &= placed.all(where=blank) | (trailing & long)
    blank[lone] &= ~at_end[lone] & _exact(observations, first[lone] - 1)
    unflagged = batched and not marks.flagged.any() and observations.ndim == 2 and _exact(observations, first[-1:])[0]
    copies = np.flatnonzero((last > first) & (at_end | after_end | trailing & unflagged))
    closing = trailing & (at_end | (ends.sum() <= marks.own.sum()))
    flagged = marks.flagged[first] & marks.flagged[last]
    copies = copies[(closing | flagged)[copies] | at_end[copies] & _exact(observations, first[copies])]
    copies = copies[trailing[copies] & (not ragged) | (not marks.whole)]
    found = np.repeat(blank | np.isin(np.arange(len(first)), copies), last + 1 - first)
    found[first[copies]] = blank[copies] | (after_end[copies] & (following is not None))
    return found


def _blank(observations: np.ndarray) -> np.ndarray:
    """Which rows hold one value throughout: 0, -1, or one far beyond those of the other rows, such as -999."""
    flat = (block.reshape(len(block), -1) for block in blocks(observations))
    low, high = np.concatenate([(rows.min(1), rows.max(1)) for rows in flat], 1, dtype=float)
    largest = np.maximum(-low, high)
    return (low == high) & (np.isin(low, (0, -1)) | (largest > 2 * (largest[low < high].max(initial=0) or np.inf)))


def _exact(observations: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether each is an image or has fractions, so that no other row is equal to it or blank by chance."""
    return np.array([is_image(observations.shape[1:]) or (observations[row] % 1).any() for row in rows], bool)
