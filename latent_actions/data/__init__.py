"""Recordings: in memory, on disk, and as windows for training. Needs numpy only."""

from latent_actions.data.episode import Episode
from latent_actions.data.trajectories import Trajectories

__all__ = ["Episode", "Trajectories"]
