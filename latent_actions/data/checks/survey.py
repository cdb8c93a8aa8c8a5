"""One pass over recordings, for their account and the range of their values."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from latent_actions.data.capture import Capture
from latent_actions.data.checks.ranges import Ranges
from latent_actions.data.episode import Episode, is_image
from latent_actions.data.parts import described
from latent_actions.data.symbols import Tally

MOST_LISTED = 18


class Survey:
    """Takes episodes one at a time, and keeps a bounded sample of them."""

    def __init__(self, capture: Capture, remarks: Counter[str] | None = None) -> None:
        """`remarks` are what the reader counts as it goes."""
        self.capture, self.remarks = capture, Counter() if remarks is None else remarks
        self.ranges = Ranges()
        self.shape: tuple[int, ...] = ()
        self.lengths: list[int] = []
        self.labels = 0
        self._tally: Tally | None = None
        self._endings: Counter[str] = Counter()
        self._returns: list[float] = []
        self._successes: list[bool] = []
        self._indices: Counter[int] = Counter()
        self._vectors: list[np.ndarray] = []
        """Each episode's least and greatest."""

    def add(self, episode: Episode) -> None:
        self.shape = episode.observations.shape[1:]
        self._tally = self._tally or Tally(self.capture, self.shape)
        self._tally.add(episode.observations)
        self.ranges.add(self.capture.pictures(episode.observations), shifted=episode.environment is not None)
        self.lengths.append(len(episode))
        self._endings[episode.ending] += 1
        self._successes += [] if episode.success is None else [episode.success]
        if episode.rewards is not None:
            self._returns.append(float(episode.rewards[np.isfinite(episode.rewards)].sum()))
        if episode.actions is not None and len(actions := episode.actions[episode.labelled]):
            self.labels += len(actions)
            if actions.ndim == 1:
                self._indices.update(actions.tolist())
            else:
                self._vectors += [actions.min(0), actions.max(0)]

    def passing(self, episodes: Iterable[Episode]) -> Iterator[Episode]:
        """The same episodes, added as they go by."""
        for episode in episodes:
            self.add(episode)
            yield episode
        self.capture = self._tally.settled() if self._tally else self.capture

    def headline(self) -> str:
        return (
            f"{sum(self.lengths):,} transitions in {len(self.lengths):,} episodes, observations {self.shape}, "
            f"{self.labels:,} labelled"
        )

    def account(self) -> str:
        """What was understood, as indented lines."""
        lines = [*self._lines(), *(("note", text.format(count=f"{n:,}")) for text, n in self.remarks.items())]
        return "\n".join(f"  {title:<13}{text}" for title, text in lines)

    def _lines(self) -> Iterator[tuple[str, str]]:
        endings = ", ".join(f"{count:,} {ending}" for ending, count in sorted(self._endings.items()))
        yield "episodes", f"{min(self.lengths):,} to {max(self.lengths):,} steps; endings: {endings}"
        capture, details = self.capture, ["images" if is_image(self.shape) else "vectors"]
        details += [f"of {', '.join(capture.keys)}"] * bool(capture.keys)
        details = [text] if (text := described(capture.parts)) else details
        if capture.size and capture.source_shape and capture.size != capture.source_shape[:2]:
            details += [f"from {capture.source_shape[0]}×{capture.source_shape[1]}"]
        details += [f"in stacks of {capture.stack}"] * bool(capture.stack)
        details += [f"at one frame in {capture.frame_skip}"] * (capture.frame_skip > 1)
        yield "observations", " ".join(details)
        yield "actions", self._actions()
        if self._returns:
            yield "returns", f"{min(self._returns):.4g} to {max(self._returns):.4g}, mean {np.mean(self._returns):.4g}"
        if self._successes:
            yield "success", f"in {sum(self._successes):,} of {len(self._successes):,} episodes"

    def _actions(self) -> str:
        if self._vectors:
            kind = "continuous" if self._vectors[0].dtype.kind == "f" else "discrete"
            low, high = min(map(np.min, self._vectors)), max(map(np.max, self._vectors))
            return f"{kind} vectors of {len(self._vectors[0])}, from {low:.3g} to {high:.3g}"
        if len(self._indices) > MOST_LISTED:
            return f"discrete, {len(self._indices):,} different ones up to {max(self._indices):,}"
        shares = [f"{index}: {count / self.labels:.0%}" for index, count in sorted(self._indices.items())]
        return f"discrete ({', '.join(shares)})" if shares else "none"
