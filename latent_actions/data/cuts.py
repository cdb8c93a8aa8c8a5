"""Finding where a run of frames jumps, as at a cut or a reset, and where it stands still."""

from collections.abc import Iterator

import numpy as np

from latent_actions.data.episode import blocks

NOISE = 6
"""Compression moves the pixels of a repeated frame by up to about this many levels."""
GRIDS = (6, 24)
NEIGHBOURS = 8
FEWEST_NEIGHBOURS = 3
HOMEWARD = 0.6
LONGEST_FLASH = 8
"""In steps."""
FARTHEST_SCROLL = 1 / 3
"""Of a side, in one step."""
WIDE, FAR = 0.1, 0.5
"""The `_shares` above which a change is wide, and something has jumped."""
UNEXPLAINED = 0.6
"""A scroll leaves at most this share of the difference between two frames."""


def changes(frames: np.ndarray) -> np.ndarray:
    """(N - 1,) how much each of (N, H, W, C) frames differs from the one before; 0 where it repeats.

    Differences are summed within the cells of a grid before their sign is dropped. Something that moves a little
    then mostly cancels, and something that jumps does not. The result is the geometric mean over a coarse grid,
    which tells a jump from a move, and a fine one, which hardly minds where the cells' edges fall.
    """
    found = [np.empty(0)]
    for before, after in zip(blocks(frames[:-1]), blocks(frames[1:]), strict=True):
        difference = after.astype(np.int16) - before
        difference[np.abs(difference) <= NOISE] = 0
        coarse, fine = (np.abs(cell_sums(difference, cells)).sum((1, 2, 3), np.float64) for cells in GRIDS)
        found.append(np.sqrt(coarse * fine) + difference.any((1, 2, 3)))
    return np.concatenate(found)


def find_cuts(
    frames: np.ndarray, change: np.ndarray, threshold: float, skip: int = 1, *, wide: bool = False
) -> np.ndarray:
    """The frames that follow a change `threshold` times as large as is usual among the moving frames near it.

    A reset in the midst of fast movement is no such outlier. It shows as a larger change than those before it,
    `threshold` times those after it, which leaves the picture much more like the video's first.

    Neither a flash nor a burst of scrolling is a cut, however large. A change to a small part of the picture is one
    only if something jumps, or if it leads home as no ordinary move does. With `wide`, most of the picture must change.

    Only the largest of every `skip` changes counts, since the others may be a held picture's flicker.
    """
    spans = np.pad(change, (0, -len(change) % skip)).reshape(-1, skip)
    moving = (skip * np.arange(len(spans)) + spans.argmax(1))[spans.any(1)]
    if not threshold or len(moving) <= FEWEST_NEIGHBOURS:
        return np.empty(0, np.int64)
    sizes = change[moving]
    around = np.lib.stride_tricks.sliding_window_view(np.pad(sizes, NEIGHBOURS, "reflect"), 2 * NEIGHBOURS + 1)
    usual = np.quantile(np.delete(around, NEIGHBOURS, 1), 0.75, axis=1)
    jumps = sizes > threshold * np.maximum(usual, np.median(sizes))
    before, after = around[:, :NEIGHBOURS], around[:, NEIGHBOURS + 1 :][:, :FEWEST_NEIGHBOURS]
    for index in np.flatnonzero(~jumps & (sizes > np.median(before, 1)) & (sizes > threshold * after.max(1))):
        jumps[index] = _leads_home(frames, moving[index])
    for first, last in _flashes(frames, moving, sizes, jumps, threshold, skip):
        jumps[first : last + 1] = False
    found = np.array([at for at in moving[jumps] if not _scrolled(frames[at], frames[at + 1])], np.int64)
    changed, moved = np.reshape([_shares(frames[at], frames[at + 1]) for at in found], (-1, 2)).T
    sure = changed > 0.5 if wide else (changed > WIDE) | (moved > FAR)
    home = np.array([not wide and _leads_home(frames, at) for at in found], bool)
    ordinary = np.median(change[found[~sure & ~home]]) if (~sure & ~home).any() else 0
    return found[sure | home & (change[found] > 1.5 * ordinary)] + 1


def _leads_home(frames: np.ndarray, at: int) -> bool:
    away, back = changes(frames[[at, 0, at + 1]])
    return bool(back < HOMEWARD * away)


def _shares(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The share of the pixels that change, and that of the change which cancels in the frame but not nearby."""
    from scipy.ndimage import uniform_filter  # Slow to import.

    difference, near = after.astype(np.float32) - before, min(before.shape[:2]) // 4 + 1
    difference[np.abs(difference) <= 4 * NOISE] = 0
    blurred = uniform_filter(difference, (near, near, 1))
    far = np.abs(blurred).sum() - np.abs(blurred.sum((0, 1))).sum()
    return difference.any(2).mean(), far / (np.abs(difference).sum() + 1)


def _flashes(
    frames: np.ndarray, moving: np.ndarray, sizes: np.ndarray, jumps: np.ndarray, threshold: float, skip: int
) -> Iterator[tuple[int, int]]:
    """Pairs of large changes, of which the second brings the picture back but for ordinary movement since the first."""
    ordinary = np.median(sizes)
    large = np.flatnonzero(jumps | (sizes > threshold * ordinary))
    for index, first in enumerate(large):
        for last in large[index + 1 : index + 1 + LONGEST_FLASH]:
            steps = (moving[last] + 1 - moving[first]) / skip
            if steps <= LONGEST_FLASH + 1 and jumps[first : last + 1].any():
                (left,) = changes(frames[[moving[first], moving[last] + 1]])
                if left < min(HOMEWARD * sizes[first], (threshold + steps) * ordinary):
                    yield int(first), int(last)
                    break


def _scrolled(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether most of the picture has changed, by moving as one. A lone thing that jumps has only moved as one."""
    before, after = (frame.astype(np.float32) for frame in (before, after))
    if np.mean(cell_sums(np.abs(after - before)[None] > NOISE, GRIDS[0]).any(3)) <= 0.5:
        return False
    size = before.shape[:2]
    cross = (np.fft.rfft2(after, axes=(0, 1)) * np.fft.rfft2(before, axes=(0, 1)).conj()).sum(2)
    correlation = np.fft.irfft2(cross / (np.abs(cross) + 1e-6), size)  # Of the phases, which peaks at the shift.
    correlation[0, 0] = 0  # Whatever stays in place, such as a score.
    peak = np.unravel_index(correlation.argmax(), size)
    shift = [int((at + side // 2) % side - side // 2) for at, side in zip(peak, size, strict=True)]
    if any(abs(by) > FARTHEST_SCROLL * side for by, side in zip(shift, size, strict=True)):
        return False
    shared = tuple(slice(max(by, 0), side + min(by, 0)) for by, side in zip(shift, size, strict=True))
    moved, still = (np.abs(after - frame)[shared].mean() for frame in (np.roll(before, shift, (0, 1)), before))
    return bool(moved < UNEXPLAINED * still)


def frames_per_change(change: np.ndarray) -> float:
    """How many frames each picture is held for, if the changes keep too steady a beat for it to be chance; else 1."""
    at = np.flatnonzero(change)
    if len(runs := np.diff(at)) < FEWEST_NEIGHBOURS:
        return 1
    usual = int(np.bincount(runs).argmax())
    if len(runs) * np.log10(usual) > 4 and np.mean(runs % usual == 0) > 0.9:
        return usual
    steady = (runs - 1).sum() > 2 * NEIGHBOURS < len(runs) and np.ptp(at - runs.mean() * np.arange(len(at))) < 1.5
    return float(runs.mean()) if steady else 1


def cell_sums(difference: np.ndarray, cells: int) -> np.ndarray:
    for axis in (1, 2):
        edges = np.unique(np.arange(cells) * difference.shape[axis] // cells)
        difference = np.add.reduceat(difference, edges, axis, np.int32)
    return difference
