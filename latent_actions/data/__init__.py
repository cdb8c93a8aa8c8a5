"""Recordings: in memory, on disk, and as windows for training. Needs numpy only."""

from typing import TYPE_CHECKING

from latent_actions.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from latent_actions.data.episode import Episode
    from latent_actions.data.trajectories import Trajectories

__all__ = ["Episode", "Trajectories"]

__getattr__, __dir__ = lazy_exports(__name__, {"Episode": "episode", "Trajectories": "trajectories"})
