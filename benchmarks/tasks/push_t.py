"""Push-T (Chi et al., 2023), and its 206 episodes by people. An action is the place that the pusher heads for."""

from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.tasks import published
from latent_actions.data import Trajectories


class BestCoverage(gym.Wrapper):
    """The return is the usual score: the best coverage of the goal in an episode, as a share of 0.95."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._best = 0.0
        return self.env.reset(**options)

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, coverage, terminated, truncated, info = self.env.step(action)
        before, self._best = self._best, max(self._best, float(coverage))
        return observation, self._best - before, terminated, truncated, info


def states(**settings: Any) -> gym.Env:
    return gym.make("gym_pusht:gym_pusht/PushT-v0", obs_type="state", disable_env_checker=True, **settings)


def pixels(**settings: Any) -> gym.Env:
    return gym.make("gym_pusht:gym_pusht/PushT-v0", obs_type="pixels", disable_env_checker=True, **settings)


def scored_states(**settings: Any) -> gym.Env:
    return BestCoverage(states(**settings))


def scored_pixels(**settings: Any) -> gym.Env:
    return BestCoverage(pixels(**settings))


def recordings(images: bool, count: int | None = None) -> Trajectories:
    """With the true actions. The last of each episode leads to no recorded observation."""
    import zarr

    store: Any = zarr.open(published.folder(published.PUSH_T) / "data/pusht/pusht_cchi_v7_replay.zarr", mode="r")
    ends = store["meta/episode_ends"][:count]
    spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    seen, actions = store["data/img" if images else "data/state"], store["data/action"][:]
    return Trajectories.from_episodes(
        [seen[span].astype(np.uint8 if images else np.float32) for span in spans],
        [actions[span][:-1] for span in spans],
        action_space=gym.spaces.Box(0, 512, (2,)),
    )
