"""The finished episodes of a recording, which are saved as they come wherever checkpoints are kept."""

import copy
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latent_actions.data import Episode, store
from latent_actions.data.spool import moved_to_disk
from latent_actions.runtime.interrupts import stop_deferred, stop_requested
from latent_actions.storage.resuming import current_checkpoints, restoring

SECONDS_WORTH_SAVING = 10.0
"""An environment's state cannot be stored, so a resumed recording is another sample than an unbroken one. One
that is younger than this is made again instead, and comes out the same."""


class EpisodeLog:
    """A context whose `episodes` begin as those that were saved before. Each save is a small dataset.

    At most a shard's worth of frames is in memory. The others are mapped from the saves, or from temporary files.
    """

    def __init__(self, *description: Any) -> None:
        self.episodes: list[Episode] = []
        self._checkpoints, self._began = current_checkpoints(), time.monotonic()
        self._folder = self._checkpoints and self._checkpoints.place("recording", *description)
        self._saved = self._on_disk = self._held_bytes = 0
        while self._folder and ((part := _part(self._folder, self._saved)) / store.MANIFEST).exists():
            with restoring(self._folder):
                saved = store.read(part)[0]
            self._saved += len(saved)
            for episode in saved if _worth_mapping(saved) else copy.deepcopy(saved):
                self._hold(episode)

    def add(self, episode: Episode) -> None:
        self._hold(episode)
        if stop_requested() or (self._checkpoints and self._checkpoints.due()):
            self._save()

    def __enter__(self) -> "EpisodeLog":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or isinstance(error, KeyboardInterrupt):
            self._save()

    def _hold(self, episode: Episode) -> None:
        if self._held_bytes + episode.observations.nbytes > store.SHARD_BYTES:
            self._save()
            self.episodes[self._on_disk :] = moved_to_disk(self.episodes[self._on_disk :])
            self._on_disk, self._held_bytes = len(self.episodes), 0
        self.episodes.append(episode)
        self._held_bytes += episode.observations.nbytes

    def _save(self) -> None:
        worthwhile = self._saved or time.monotonic() - self._began >= SECONDS_WORTH_SAVING
        with stop_deferred():
            if self._folder and worthwhile and (unsaved := self.episodes[self._saved :]):
                part = _part(self._folder, self._saved)
                store.write(part, unsaved, None)
                if _worth_mapping(unsaved):
                    self.episodes[self._saved :] = store.read(part)[0]
                self._saved = len(self.episodes)


def _worth_mapping(save: Sequence[Episode]) -> bool:
    """Every mapped file stays open, and a slow recording has thousands of small saves."""
    return sum(episode.observations.nbytes for episode in save) > store.SHARD_BYTES // 2


def _part(folder: Path, first_episode: int) -> Path:
    return folder / f"from-episode-{first_episode}"
