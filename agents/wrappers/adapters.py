"""Giving an agent the environment in the form that it expects."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecFrameStack,
    VecMonitor,
    VecTransposeImage,
    unwrap_vec_normalize,
    unwrap_vec_wrapper,
)

from latent_actions.agents.actors import actor_of, preprocessing_of
from latent_actions.agents.wrappers.capturing import MARK, captured, make_env_for, needs_wrapper, require_source
from latent_actions.agents.wrappers.layouts import (
    is_flattened,
    is_leaf,
    mismatch,
    stored_space,
    takes_source,
    unstacker,
)
from latent_actions.agents.wrappers.procgen import ProcgenVecEnv, batched_game
from latent_actions.agents.wrappers.vectorised import VecTransformAction, VecTransformObservation
from latent_actions.data import Preprocessing
from latent_actions.data.episode import is_image
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo.actor import ActorConfig
from latent_actions.spaces import action_spec

Env = TypeVar("Env", gym.Env, VecEnv)


def wrap_env(run: Any, env: Env) -> Env:
    """Add what a `LatentPolicy` needs and `env` lacks; mostly nothing.

    That is a history of frames, and flat observations and actions where Stable-Baselines3 cannot read the
    space. For a model that learned from videos it is also the rendered frames, cropped and resized as the
    videos were, and after a frame skip it is the repeating of each action.

    Args:
        run: A run folder, a decoded `LAPO`, or an agent made from one.
        env: A Gymnasium environment or a `VecEnv`. The result is of the same kind.
    """
    config = actor_of(run).config
    require_same_actions(config, env.action_space)
    preprocessing, actions = config.preprocessing, config.agent_space
    shape, history = preprocessing.observation_shape, preprocessing.history
    if isinstance(env, VecEnv):
        refuse_normalised_observations(env)
        return taking_actions(_wrap_vec_env(preprocessing, env), actions)
    if not isinstance(env, gym.Env):
        raise InputError(f"A {type(env).__name__} cannot be used here; give a gymnasium.Env or an SB3 VecEnv.")
    space = env.observation_space
    direct = takes_source(space, preprocessing, history) and not _scrambled(preprocessing, space)
    if needs_wrapper(preprocessing, space, env.metadata) or not direct:
        env = captured(preprocessing, env)
        if not _readable(env.observation_space, preprocessing) or history > 1:
            env = as_recorded(env)
        if not unstacker(env.observation_space, shape, history):
            require_observations(preprocessing, env.observation_space)
            env = _stacked(env, history, shape)
    return taking_actions(env, actions)


def taking_actions(env: Env, space: spaces.Space) -> Env:
    """`env` with the actions of `space`, which have the same stored form as its own."""
    if space == env.action_space:
        return env
    given, own = action_spec(space), action_spec(env.action_space)

    def translate(actions: Any) -> np.ndarray:
        return own.to_env(given.from_env(np.asarray(actions)))

    if isinstance(env, VecEnv):
        return VecTransformAction(env, translate, space)
    return gym.wrappers.TransformAction(env, translate, space)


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
    if unmet:
        raise InputError(
            "The model needs rendered frames or repeated actions, which cannot be added to a VecEnv; "
            "apply wrap_env to each copy in it."
        )
    transposer = unwrap_vec_wrapper(env, VecTransposeImage)
    if transposer and not transposer.skip and _scrambled(preprocessing, transposer.venv.observation_space):
        raise InputError("VecTransposeImage scrambles a grid that the recordings hold as a vector; leave it out.")
    direct = takes_source(space, preprocessing, history) and not _scrambled(preprocessing, space)
    if (keyed or is_flattened(space, preprocessing)) and not direct:
        require_source(preprocessing, space)
        env = VecTransformObservation(env, partial(preprocessing.from_source, single=True), stored_space(preprocessing))
    elif not keyed and (not _readable(space, preprocessing) or history > 1):
        env = as_recorded(env)
    space = env.observation_space
    if takes_source(space, preprocessing, history) or unstacker(space, preprocessing.observation_shape, history):
        return env
    if not takes_source(space, preprocessing, 1):
        require_observations(preprocessing, space)
    return VecFrameStack(env, history, "last" if space.shape == preprocessing.observation_shape else None)


def as_recorded(env: Env) -> Env:
    """`env` with its observations as `collect` stores them."""
    if isinstance(space := env.observation_space, spaces.Box):
        return env
    if isinstance(env, VecEnv):
        flat = cast(spaces.Box, spaces.flatten_space(space))
        return VecTransformObservation(env, partial(spaces.flatten, space), flat)
    return gym.wrappers.FlattenObservation(env)


def require_observations(preprocessing: Preprocessing, space: spaces.Space) -> None:
    """Refuse an environment whose single observations are not those of the recordings."""
    if not unstacker(space, preprocessing.observation_shape, 1):
        raise mismatch(space, preprocessing)


def require_same_actions(config: ActorConfig, space: spaces.Space) -> None:
    if action_spec(space).stored_space != config.actions.stored_space:
        decoded = config.actions.size if config.actions.categorical else config.actions.space
        raise InputError(
            f"The environment has the actions {space} and the model was decoded for {decoded}; "
            "decode it again with this environment's action_space."
        )


def refuse_normalised_observations(env: VecEnv) -> None:
    normaliser = unwrap_vec_normalize(env)
    if normaliser and normaliser.norm_obs:
        raise InputError(
            "VecNormalize would rescale the observations under the pretrained policy, which standardises its own; "
            "pass norm_obs=False."
        )


def _readable(space: spaces.Space, preprocessing: Preprocessing) -> bool:
    """Whether the policy can flatten this space as Gymnasium does. Some it can only if the model knows their parts."""
    if any(part.flat for part in preprocessing.capture.parts):
        return all(map(is_leaf, space.values() if isinstance(space, spaces.Dict) else [space]))
    if isinstance(space, spaces.Dict):
        return all(
            not isinstance(s, spaces.Dict) and not is_image_space(s) and _readable(s, preprocessing)
            for s in space.values()
        )
    return isinstance(space, spaces.Box) or (isinstance(space, spaces.Discrete) and space.start == 0)


def _scrambled(preprocessing: Preprocessing, space: spaces.Space) -> bool:
    """Whether Stable-Baselines3 would transpose, as an image, an entry that the recordings hold within a vector."""
    if not isinstance(space, spaces.Dict) or is_image(preprocessing.observation_shape):
        return False
    if any(preprocessing.capture.entries):  # The policy knows each entry's shape, and turns it back.
        return False
    read = [part for key, part in space.items() if key in (preprocessing.capture.keys or space.keys())]
    return any(isinstance(p, spaces.Box) and is_image_space(p) and not is_image_space_channels_first(p) for p in read)


def _stacked(env: gym.Env, history: int, shape: tuple[int, ...]) -> gym.Env:
    """The last `history` frames, laid out as VecFrameStack would."""
    space = env.observation_space
    assert isinstance(space, spaces.Box)
    axis = 0 if space.shape != shape and is_image_space(space) and is_image_space_channels_first(space) else -1
    low, high = (np.concatenate([bound] * history, axis) for bound in (space.low, space.high))
    return gym.wrappers.TransformObservation(
        gym.wrappers.FrameStackObservation(env, history),
        lambda frames: np.concatenate(frames, axis),
        spaces.Box(low, high, dtype=space.dtype.type),
    )
