"""Other people's environments whose actions are not Discrete, their demonstrators, and cached recordings of them.

The published agents are those of the RL Baselines3 Zoo (Raffin, MIT licence). Clone
github.com/DLR-RM/rl-trained-agents and name that folder in RL_TRAINED_AGENTS.
"""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
from filelock import FileLock

from benchmarks.deepmind import reach
from latent_actions.agents import load_demonstrator
from latent_actions.envs import collect
from latent_actions.envs.demonstrators import Demonstrator, Infos
from latent_actions.envs.factory import make_vector_env
from latent_actions.errors import InputError

CACHE = Path(__file__).parent / "cache" / "continuous"
# Environment, the Zoo's agent, and transitions.
TASKS: dict[str, tuple[str, str | None, int]] = {
    "HalfCheetah": ("HalfCheetah-v5", "sac/HalfCheetah-v3_1", 100_000),
    "Hopper": ("Hopper-v5", "sac/Hopper-v3_1", 100_000),
    "LunarLanderContinuous": ("LunarLanderContinuous-v3", "ppo/LunarLanderContinuous-v2_1", 100_000),
    "Pendulum": ("Pendulum-v1", "sac/Pendulum-v1_1", 100_000),
    "LunarLander, MultiDiscrete": (f"{__name__}:SteppedLander", "ppo/LunarLanderContinuous-v2_1", 30_000),
    "CarRacing": (f"{__name__}:CarRacing", None, 20_000),
    "Reacher": ("benchmarks.deepmind:Reacher", None, 15_000),
}
RECORDING = {"Reacher": {"max_episode_steps": 15}}
"""The arm is at its target by then, and would only rest there for the rest of an episode's 250 steps."""
LEVELS, REPEAT = 5, 4


class SteppedLander(gym.ActionWrapper):
    """LunarLanderContinuous with five levels for each engine."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(gym.make("LunarLanderContinuous-v3", **settings))
        self.action_space = gym.spaces.MultiDiscrete([LEVELS, LEVELS])

    def action(self, action: np.ndarray) -> np.ndarray:
        return np.linspace(-1, 1, LEVELS, dtype=np.float32)[action]


class CarRacing(gym.Wrapper):
    """Each action lasts four frames, as is usual. The `hidden_state` is for the demonstrator alone."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(gym.make("CarRacing-v3", disable_env_checker=True, **settings))

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(**options)[0], self._info()

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        game: Any = self.unwrapped
        total = 0.0
        with mock.patch.object(game, "_render"):  # Drawing takes nearly all the time.
            for _ in range(REPEAT):
                _, reward, terminated, truncated, _ = self.env.step(action)
                total += float(reward)
                if terminated or truncated:
                    break
        return game._render("state_pixels"), total, terminated, truncated, self._info()

    def _info(self) -> dict[str, Any]:
        """The speed, and the bearings of the road's middle near and far ahead."""
        game: Any = self.unwrapped
        hull, road = game.car.hull, np.array(game.track)[:, 2:] @ [1, 1j]
        offsets = road - complex(*hull.position)
        ahead = offsets.take(np.abs(offsets).argmin() + np.array([4, 9]), mode="wrap")
        return {"hidden_state": np.array([hull.linearVelocity.length, *np.angle(ahead / np.exp(1j * hull.angle) / 1j)])}


def _drive(observations: Sequence[Any], infos: Infos) -> np.ndarray:
    speed, near, far = np.array([info["hidden_state"] for info in infos]).T
    slow = 65 - 40 * np.minimum(1, 2 * np.abs(far)) - speed
    return np.stack([np.clip(-near, -1, 1), np.clip(slow / 20, 0, 0.6), np.clip(-slow / 30, 0, 0.6)], 1)


class _Rounded:
    def __init__(self, agent: Demonstrator) -> None:
        self.agent = agent

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        action = self.agent.preferences([observation], [{}])[0].clip(-1, 1)
        return np.round((action + 1) / 2 * (LEVELS - 1)).astype(int)


def demonstrator(task: str) -> Any:
    env, agent, _ = TASKS[task]
    if agent is None:
        return Demonstrator(reach if task == "Reacher" else _drive)
    if not (zoo := os.environ.get("RL_TRAINED_AGENTS")):
        raise InputError("Set RL_TRAINED_AGENTS to a clone of github.com/DLR-RM/rl-trained-agents.")
    published = load_demonstrator(Path(zoo, agent))
    return _Rounded(published) if env.endswith("SteppedLander") else published


def recordings(task: str) -> Path:
    """The Zoo's agents are deterministic. The scripts have `collect`'s usual noise."""
    (env, agent, steps), path = TASKS[task], CACHE / task
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{task}.lock"):
        if not path.exists():
            with closing(make_vector_env(env, RECORDING.get(task), 10)) as copies:
                collect(copies, steps, policy=demonstrator(task), epsilon=0 if agent else None).save(path)
    return path
