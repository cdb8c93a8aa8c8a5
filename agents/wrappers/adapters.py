"""Giving an agent the environment in the form that it expects."""

from collections.abc import Mapping
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack, VecMonitor, unwrap_vec_normalize

from latent_actions.agents.actors import actor_of, preprocessing_of
from latent_actions.agents.wrappers.capturing import MARK, captured, make_env_for, needs_wrapper
from latent_actions.agents.wrappers.layouts import mismatch, takes_source, unstacker
from latent_actions.agents.wrappers.procgen import ProcgenVecEnv, batched_game
from latent_actions.data import Preprocessing
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo.actor import ActorConfig
from latent_actions.spaces import action_spec

Env = TypeVar("Env", gym.Env, VecEnv)


def wrap_env(run: Any, env: Env) -> Env:
    """Add what a `LatentPolicy` needs and `env` lacks; mostly nothing.

    That is a history of frames, actions counted from zero, and flat observations where Stable-Baselines3 cannot
    read the space. For a model that learned from videos it is also the rendered frames, cropped and resized as the
    videos were, and after a frame skip it is the repeating of each action.

    Args:
        run: A run folder, a decoded `LAPO`, or an agent made from one.
        env: A Gymnasium environment or a `VecEnv`. The result is of the same kind.
    """
    config = actor_of(run).config
    require_same_actions(config, env.action_space)
    preprocessing, actions = config.preprocessing, action_spec(env.action_space)
    shape, history = preprocessing.observation_shape, preprocessing.history
    if isinstance(env, VecEnv):
        refuse_normalised_observations(env)
        if actions.space != actions.stored_space:
            raise InputError("Stable-Baselines3 counts actions from zero; apply wrap_env to each copy in the VecEnv.")
        return _wrap_vec_env(preprocessing, env)
    if not isinstance(env, gym.Env):
        raise InputError(f"A {type(env).__name__} cannot be used here; give a gymnasium.Env or an SB3 VecEnv.")
    space = env.observation_space
    if needs_wrapper(preprocessing, space, env.metadata) or not takes_source(space, preprocessing, history):
        env = captured(preprocessing, env)
        if not _readable(env.observation_space) or history > 1:
            env = as_recorded(env)
        if not unstacker(env.observation_space, shape, history):
            require_observations(preprocessing, env.observation_space)
            env = _stacked(env, history)
    if actions.space != actions.stored_space:
        env = gym.wrappers.TransformAction(env, actions.to_env, actions.stored_space)
    return env


def training_env(agent: Any, env: Any, env_kwargs: Mapping[str, Any] | None = None, n_envs: int = 1) -> Any:
    """`wrap_env` around an environment, or around `n_envs` copies of one that is given by name."""
    require_at_least(1, n_envs=n_envs)
    require_name(env, env_kwargs=env_kwargs, n_envs=n_envs > 1)
    if not isinstance(env, str):
        return wrap_env(agent, env)
    preprocessing = preprocessing_of(agent)

    def make() -> gym.Env:
        return wrap_env(agent, make_env_for(preprocessing, env, env_kwargs))

    if n_envs == 1:
        return make()
    if game := batched_game(preprocessing, env):
        return wrap_env(agent, ProcgenVecEnv(game, n_envs, **env_kwargs or {}))
    return VecMonitor(DummyVecEnv([make] * n_envs))


def require_name(env: Any, **options: Any) -> None:
    """Refuse `options` that only making an environment could follow."""
    if not isinstance(env, str) and (given := [name for name, value in options.items() if value]):
        raise InputError(f"`{given[0]}` configures a new environment; give its id, not an instance.")


def _wrap_vec_env(preprocessing: Preprocessing, env: VecEnv) -> VecEnv:
    space, history = env.observation_space, preprocessing.history
    keyed = preprocessing.capture.keys and isinstance(space, spaces.Dict)
    unmet = needs_wrapper(preprocessing, space, env.unwrapped.metadata) and not env.has_attr(MARK)
    if unmet or (keyed and not takes_source(space, preprocessing, history)):
        raise InputError(
            "The model needs rendered frames, repeated actions or chosen keys, which cannot be added to a VecEnv; "
            "apply wrap_env to each copy in it."
        )
    if takes_source(space, preprocessing, history) or unstacker(space, preprocessing.observation_shape, history):
        return env
    if not takes_source(space, preprocessing, 1):
        require_observations(preprocessing, space)
    return VecFrameStack(env, history)


def as_recorded(env: gym.Env) -> gym.Env:
    """`env` with its observations as `collect` stores them."""
    return env if isinstance(env.observation_space, spaces.Box) else gym.wrappers.FlattenObservation(env)


def require_observations(preprocessing: Preprocessing, space: spaces.Space) -> None:
    """Refuse an environment whose single observations are not those of the recordings."""
    if not unstacker(space, preprocessing.observation_shape, 1):
        raise mismatch(space, preprocessing)


def require_same_actions(config: ActorConfig, space: spaces.Space) -> None:
    if action_spec(space).stored_space != config.actions.stored_space:
        raise InputError(
            f"The environment has the actions {space} and the model was decoded for {config.actions.size}; "
            "decode it again with this environment's action_space."
        )


def refuse_normalised_observations(env: VecEnv) -> None:
    normaliser = unwrap_vec_normalize(env)
    if normaliser and normaliser.norm_obs:
        raise InputError(
            "VecNormalize would rescale the observations under the pretrained policy, which standardises its own; "
            "pass norm_obs=False."
        )


def _readable(space: spaces.Space) -> bool:
    """Whether Stable-Baselines3's own preprocessing of this space equals Gymnasium's flattening."""
    if isinstance(space, spaces.Dict):
        return all(not isinstance(s, spaces.Dict) and not is_image_space(s) and _readable(s) for s in space.values())
    return isinstance(space, spaces.Box) or (isinstance(space, spaces.Discrete) and space.start == 0)


def _stacked(env: gym.Env, history: int) -> gym.Env:
    """The last `history` frames, laid out as VecFrameStack would."""
    space = env.observation_space
    assert isinstance(space, spaces.Box)
    axis = 0 if is_image_space(space) and is_image_space_channels_first(space) else -1
    low, high = (np.concatenate([bound] * history, axis) for bound in (space.low, space.high))
    return gym.wrappers.TransformObservation(
        gym.wrappers.FrameStackObservation(env, history),
        lambda frames: np.concatenate(frames, axis),
        spaces.Box(low, high, dtype=space.dtype.type),
    )
