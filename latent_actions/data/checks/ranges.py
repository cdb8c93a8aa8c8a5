"""Values that an environment never gives."""

from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from latent_actions.data.episode import blocks, is_image

FEWEST_STARTS, MOST_STARTS, MOST_VALUES = 2, 500, 4_000_000
TOLERANCE, LEVELS, MOST = 0.01, 24, 0.75
CAUSES = "check its units, the order of the entries, and whether the recordings were normalised"
BEYOND = "Entry {entry} of the observations runs from {found}, outside the environment's bounds of {given}; {causes}"
ELSEWHERE = "Most episodes begin with {what} from {found}, and the environment's begin from {given}; {causes}"


class Ranges:
    """Random play never goes where a demonstrator does, so only the stated bounds and the starts can be compared."""

    def __init__(self) -> None:
        self._starts: list[np.ndarray] = []
        self._extremes: list[np.ndarray] = []
        self._values = 0

    def add(self, observations: np.ndarray, *, shifted: bool) -> None:
        # The environments of a shifted family differ on purpose.
        if len(self._starts) < MOST_STARTS and not shifted:
            self._starts.extend(_entries(observations[:1]))
        if self._values < MOST_VALUES and not is_image(observations.shape[1:]):
            block = next(blocks(observations))
            self._extremes += [block.min(0).ravel(), block.max(0).ravel()]
            self._values += block.size

    def findings(self, space: spaces.Space, starts: np.ndarray) -> Iterator[str]:
        """`starts` are the environment's first and second observations, since some recorders miss the first."""
        if self._extremes and isinstance(space, spaces.Box) and space.low.size == self._extremes[0].size:
            low, high = np.min(self._extremes, 0), np.max(self._extremes, 0)
            least, most = (bound.ravel().astype(np.float64) for bound in (space.low, space.high))
            # Some environments pass the bounds that they state, so a recording must pass them by far.
            slack = np.nan_to_num((most - least) / 2, posinf=0) + TOLERANCE
            for entry in np.flatnonzero((low < least - slack) | (high > most + slack))[:1]:
                found, given = _span(low[entry], high[entry]), f"{least[entry]:.3g} and {most[entry]:.3g}"
                yield BEYOND.format(entry=entry, found=found, given=given, causes=CAUSES)
                return
        recorded, own, images = np.array(self._starts), _entries(starts), is_image(starts.shape[1:])
        if len(recorded) < FEWEST_STARTS:
            return
        slack = np.ptp(own, axis=0) / 4 + LEVELS if images else np.ptp(own, axis=0) + TOLERANCE
        outside = ((recorded < own.min(0) - slack) | (recorded > own.max(0) + slack)).mean(0)
        if outside[entry := outside.argmax()] > MOST:
            found, given = (_span(values[:, entry].min(), values[:, entry].max()) for values in (recorded, own))
            what = f"a mean of channel {entry}" if images else f"entry {entry}"
            causes = "check the order of the channels, the crop and `value_range`" if images else CAUSES
            yield ELSEWHERE.format(what=what, found=found, given=given, causes=causes)


def _entries(observations: np.ndarray) -> np.ndarray:
    return (
        observations.mean((1, 2)) if is_image(observations.shape[1:]) else observations.reshape(len(observations), -1)
    )


def _span(low: float, high: float) -> str:
    return f"{low:.3g} to {high:.3g}"
