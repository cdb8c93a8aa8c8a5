"""The encoder benchmarks' recordings, which are kept in the cache as they take longer than the fits."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks import harness
from benchmarks.encoders import tasks
from latent_actions import Trajectories
from latent_actions.agents.encoders.shifted import Shifted, filmed
from latent_actions.envs import CovariateShift

CACHE = harness.CACHE / "encoders"
TEST_SEED = 1000


@dataclass(frozen=True)
class View:
    """A task through sensor or camera `number`."""

    task: str
    pixels: bool
    number: int = 0

    @property
    def history(self) -> int:
        return 2 if self.pixels else 1

    def shifted(self, shift: Any = "auto") -> Shifted:
        """Biased actions take thirteen steps for each transition, so fewer of those are recorded."""
        factory = f"{tasks.__name__}:{'filmed' if self.pixels else 'sensed'}"
        return Shifted(
            factory,
            {"task": self.task, "view": self.number},
            shift,
            self.pixels,
            10_000 if shift == "actions" else None,
        )

    def make(self, inside: Callable[[gym.Env], gym.Env] = lambda env: env) -> gym.Env:
        if self.pixels:
            return filmed(inside(tasks.filmed(self.task, self.number)))
        return inside(tasks.sensed(self.task, self.number))

    def recording(self, seed: int, shift: str = "auto") -> tuple[Trajectories, float]:
        """The first round of what `train-encoder --env` records, and the CPU seconds that it took."""
        folder = CACHE / f"{self._name}-{shift}-{seed}"
        if not (seconds := folder.with_suffix(".txt")).exists():
            start = time.process_time()
            data = self.shifted(shift).record(seed, self.history)[0]
            spent = time.process_time() - start
            data.save(folder)
            seconds.write_text(str(spent))
        return Trajectories.load(folder), float(seconds.read_text())

    def test(self) -> tuple[np.ndarray, np.ndarray]:
        """For scoring: inputs of an encoder, and their true states, standardised. Every view has the same states."""
        if not (path := CACHE / f"{self._name}-test.npz").exists():
            env, inputs, states = self.make(CovariateShift), [], []
            env.action_space.seed(TEST_SEED)
            for episode in range(512 if self.pixels else 2048):
                frames = [env.reset(seed=None if episode else TEST_SEED)[0], env.step(env.action_space.sample())[0]]
                inputs.append(frames if self.pixels else frames[-1])
                states.append(env.get_wrapper_attr("true_state"))
            CACHE.mkdir(parents=True, exist_ok=True)
            np.savez(path, inputs=inputs, states=states / np.std(states, 0))
        with np.load(path) as arrays:
            return arrays["inputs"], arrays["states"]

    @property
    def _name(self) -> str:
        return f"{self.task}-{'camera' if self.pixels else 'sensor'}-{self.number}"
