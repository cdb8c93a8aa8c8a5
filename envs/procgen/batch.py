"""Copies of a game in play: their clocks, how they end, and their plainly drawn twins."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from latent_actions.envs.procgen.backends import Backend, installed_backend
from latent_actions.envs.procgen.games import GAMES
from latent_actions.envs.procgen.options import Options

PLAIN: dict[str, Any] = {
    "use_backgrounds": False,
    "use_monochrome_assets": True,
    "center_agent": True,
    "paint_vel_info": False,
}


class Outcome(NamedTuple):
    """Of one step of N copies.

    Attributes:
        rewards, terminated, truncated, levels: (N,). The levels are those in which the step was taken.
        last_frames: One for each copy that ended.
        frame_lost: Whether those are stand-ins, the frames before the step, since the true ones were never drawn.
    """

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    levels: np.ndarray
    last_frames: np.ndarray
    frame_lost: bool


class Batch:
    """A copy whose episode ends begins the next in the same step.

    Attributes:
        frames: (N, 64, 64, 3) what the copies show now, in new memory after every step.
        levels: (N,) which levels those are.
    """

    frames: np.ndarray
    levels: np.ndarray

    def __init__(self, options: Options, copies: int, max_episode_steps: int | None = None) -> None:
        self._backend, self._options = installed_backend(), options
        self._cut_at, self._time_limit = max_episode_steps or np.inf, GAMES[options.game].time_limit
        self._steps, self._just_ended = np.zeros(copies, int), False
        self._games: Backend | None = None
        self._twins: Backend | None = None
        self._twin: Mapping[str, Any] | None = None

    def reset(self, rng: np.random.Generator, reseed: bool, twin: Mapping[str, Any] | None) -> None:
        """Begin new levels. `twin` holds the rendering options of a twin to step alongside, if one is wanted."""
        if self._games is None or reseed or twin != self._twin:
            self.close()
            seed, copies = int(rng.integers(2**31)), len(self._steps)
            self._games, self._twin = self._backend(self._options, copies, seed), twin
            if twin is not None:
                self._twins = self._backend(replace(self._options, **PLAIN | dict(twin)), copies, seed)
        elif self._just_ended:
            self._just_ended = False
            return
        self.frames, self.levels = self._games.restart()
        if self._twins:
            self._plain = self._previous_plain = self._twins.restart()[0]
        self._steps[:], self._just_ended = 0, False

    def step(self, actions: np.ndarray) -> Outcome:
        if self._games is None:
            raise gym.error.ResetNeeded("Call reset before step.")
        self._steps += 1
        cut = self._steps >= self._cut_at
        step = self._games.step(actions, cut)
        if self._twins:
            twin = self._twins.step(actions, cut)
            if not (np.array_equal(twin.ended, step.ended) and np.array_equal(twin.rewards, step.rewards)):
                raise RuntimeError(f"The twin that the demonstrator reads fell out of step with {self._options}.")
            self._previous_plain, self._plain = self._plain.copy(), twin.frames
            self._previous_plain[step.ended] = twin.frames[step.ended]
        truncated = step.ended & ~step.completed & (cut | (self._steps >= self._time_limit))
        last_frames = self.frames[step.ended] if step.last_frames is None else step.last_frames
        outcome = Outcome(
            step.rewards, step.ended & ~truncated, truncated, self.levels, last_frames, step.last_frames is None
        )
        self.frames, self.levels, self._just_ended = step.frames, step.levels, bool(step.ended.all())
        self._steps[step.ended] = 0
        return outcome

    def describe(self) -> dict[str, np.ndarray]:
        """The `info` entries that go with `frames`, each with a leading axis of copies."""
        twins = {"twin": self._plain, "previous_twin": self._previous_plain} if self._twins else {}
        return {"level": self.levels.astype(np.int64), **twins}

    def close(self) -> None:
        for games in (self._games, self._twins):
            if games:
                games.close()
        self._games = self._twins = None
