"""The finished episodes of a recording, which are saved as they come wherever checkpoints are kept."""

import copy
import time
from pathlib import Path
from typing import Any

from latent_actions.data import Episode, store
from latent_actions.interrupts import stop_deferred, stop_requested
from latent_actions.resuming import current_checkpoints, restoring

SECONDS_WORTH_SAVING = 10.0
"""An environment's state cannot be stored, so a resumed recording is another sample than an unbroken one. One
that is younger than this is made again instead, and comes out the same."""


class Tape:
    """A context whose `episodes` begin as those that were saved before. Each save is a small dataset."""

    def __init__(self, *description: Any) -> None:
        self.episodes: list[Episode] = []
        self._checkpoints, self._began = current_checkpoints(), time.monotonic()
        self._folder = self._checkpoints and self._checkpoints.place("recording", *description)
        while self._folder and (_part(self._folder, len(self.episodes)) / store.MANIFEST).exists():
            with restoring(self._folder):
                # Copies, since every mapped file stays open and a long recording has thousands.
                self.episodes += copy.deepcopy(store.read(_part(self._folder, len(self.episodes)))[0])
        self._saved = len(self.episodes)

    def add(self, episode: Episode) -> None:
        self.episodes.append(episode)
        if stop_requested() or (self._checkpoints and self._checkpoints.due()):
            self._save()

    def __enter__(self) -> "Tape":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or isinstance(error, KeyboardInterrupt):
            self._save()

    def _save(self) -> None:
        worthwhile = self._saved or time.monotonic() - self._began >= SECONDS_WORTH_SAVING
        with stop_deferred():
            if self._folder and worthwhile and len(self.episodes) > self._saved:
                store.write(_part(self._folder, self._saved), self.episodes[self._saved :], None)
                self._saved = len(self.episodes)


def _part(folder: Path, first_episode: int) -> Path:
    return folder / f"from-episode-{first_episode}"
