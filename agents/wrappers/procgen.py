"""Procgen as a Stable-Baselines3 `VecEnv`."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from latent_actions.agents.wrappers.capturing import needs_capturing
from latent_actions.data import Preprocessing
from latent_actions.envs.procgen.env import METADATA, ProcgenVectorEnv, spaces_of_a_game
from latent_actions.envs.procgen.games import game_of
from latent_actions.envs.recorder import FRAME_LOST
from latent_actions.errors import InputError


class ProcgenVecEnv(VecEnv):
    """`num_envs` copies of a game in one native batch. `settings` are those of `make_procgen`.

    Every info has the `level` that the step was taken in. An episode's last also has `terminal_observation`,
    `TimeLimit.truncated`, `frame_lost`, and the `episode` statistics that a `Monitor` would give.
    """

    def __init__(self, game: str, num_envs: int, **settings: Any) -> None:
        self.vector = vector = ProcgenVectorEnv(game, num_envs, **settings)
        super().__init__(vector.num_envs, vector.single_observation_space, vector.single_action_space)
        self.metadata = dict(METADATA)
        self._returns, self._lengths = np.zeros(num_envs), np.zeros(num_envs, int)
        self._began = time.monotonic()

    def reset(self) -> np.ndarray:
        frames, infos = self.vector.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._reset_options()
        self._returns[:], self._lengths[:] = 0, 0
        self.reset_infos = _unbatched(infos)
        return frames

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        frames, rewards, terminated, truncated, batch = self.vector.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        ended, infos = terminated | truncated, _unbatched(batch)
        for copy in np.flatnonzero(ended).tolist():
            seconds = round(time.monotonic() - self._began, 6)
            self.reset_infos[copy] = infos[copy]
            infos[copy] = {
                "level": int(batch["final_info"]["level"][copy]),
                FRAME_LOST: bool(batch["final_info"][FRAME_LOST][copy]),
                "terminal_observation": batch["final_obs"][copy],
                "TimeLimit.truncated": bool(truncated[copy]),
                "episode": {"r": float(self._returns[copy]), "l": int(self._lengths[copy]), "t": seconds},
            }
            self._returns[copy], self._lengths[copy] = 0, 0
        return frames, rewards, ended, infos

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.vector.render() or [None] * self.num_envs

    def close(self) -> None:
        self.vector.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        name = f"single_{attr_name}" if attr_name in ("observation_space", "action_space") else attr_name
        return [getattr(self.vector, name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise InputError(f"Procgen's copies share their attributes; set {attr_name} for all of them.")
        setattr(self.vector, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name != "render":
            raise InputError(
                f"Procgen's copies are one batch, with no {method_name} of their own; "
                "use a DummyVecEnv of make_procgen(game)."
            )
        images = self.get_images()
        return [images[copy] for copy in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        """Stable-Baselines3 trusts the `episode` statistics only where it finds a `Monitor`."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


def _unbatched(infos: dict[str, Any]) -> list[dict[str, Any]]:
    copies = [{"level": level} for level in infos["level"].tolist()]
    for key in infos.keys() & {"twin", "previous_twin"}:
        for info, frame in zip(copies, infos[key], strict=True):
            info[key] = frame
    return copies


def batched_game(preprocessing: Preprocessing | None, env: object) -> str | None:
    """The Procgen game that `env` names, unless the recordings call for a wrapper around each copy."""
    game = game_of(env)
    return None if game and preprocessing and needs_capturing(preprocessing, spaces_of_a_game()[0], METADATA) else game
