"""The 16 Procgen games, on OpenAI's `procgen` package or on EnvPool."""

from typing import Any, overload

import gymnasium as gym

from latent_actions.envs.procgen.games import id_of


@overload
def make_procgen(game: str, num_envs: None = None, **settings: Any) -> gym.Env: ...
@overload
def make_procgen(game: str, num_envs: int, **settings: Any) -> gym.vector.VectorEnv: ...
def make_procgen(game: str, num_envs: int | None = None, **settings: Any) -> gym.Env | gym.vector.VectorEnv:
    """A Procgen game: a Gymnasium `Env`, or with `num_envs` a `VectorEnv` that resets in the same step.

    Observations are (64, 64, 3) uint8. Actions 0 to 8 are 3·(dx + 1) + (dy + 1), with dy up, and 9 to 14 are special
    keys. A time-out truncates, and any other ending terminates. `info["level"]` is the level being played.

    OpenAI's package, which is used where it is installed, never draws an episode's last frame. The one before it is
    repeated, and the last info has `frame_lost` set.

    Args:
        game: Such as "maze".
        settings: `difficulty`: "easy" (the default), "hard", and in some games "extreme" or "memory".
            `start_level`, `num_levels`: the levels to draw from. By default, all below the test levels at 2**30.
            `center_agent`, `use_backgrounds` (both on by default), `paint_vel_info`, `restrict_themes`,
            `use_generated_assets`, `use_monochrome_assets`: as in Procgen.
            `max_episode_steps`, `render_mode`: as in Gymnasium.
    """
    if num_envs is None:
        return gym.make(id_of(game), **settings)
    return gym.make_vec(id_of(game), num_envs, **settings)
