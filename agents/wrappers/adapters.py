"""Giving an agent the environment in the form that it expects."""

from pathlib import Path
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, unwrap_vec_normalize

from latent_actions.agents.sb3.extractor import mismatch, takes_source, unstacker
from latent_actions.agents.wrappers.capturing import MARK, captured, needs_wrapper
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.data.trajectories import require_discrete
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.lapo.model import LAPO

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
    preprocessing = config.preprocessing
    shape, history = preprocessing.observation_shape, preprocessing.history
    if isinstance(env, VecEnv):
        refuse_normalised_observations(env)
        if require_discrete(env.action_space).start:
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
    if start := require_discrete(env.action_space).start:
        env = gym.wrappers.TransformAction(env, lambda action: action + start, spaces.Discrete(config.n_actions))
    return env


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


def actor_of(source: Any) -> Actor:
    """The decoded policy inside a `LAPO`, a run folder, a `LatentPolicy` or an algorithm that has one."""
    if isinstance(source, str | Path):
        from latent_actions.agents.sb3.checkpoints import load_agent  # It builds agents, which need this module.

        saved_model = any(Path(source).glob("weights-*"))
        source = LAPO.load(source, device="cpu") if saved_model else load_agent(source, device="cpu")
    if isinstance(source, LAPO):
        return source._decoded("An agent")
    actor = source if isinstance(source, Actor) else getattr(getattr(source, "policy", source), "actor", None)
    if not isinstance(actor, Actor):
        raise InputError(f"A {type(source).__name__} holds no latent policy; give a LAPO model or a run folder.")
    return actor


def model_of(source: Any) -> LAPO | None:
    """The `LAPO` that `source` is or holds, if any."""
    if isinstance(source, str | Path) and (any(Path(source).glob("weights-*")) or Path(source, "lapo").is_dir()):
        return LAPO.load(source, device="cpu")
    return source if isinstance(source, LAPO) else None


def as_recorded(env: gym.Env) -> gym.Env:
    """`env` with its observations as `collect` stores them."""
    return env if isinstance(env.observation_space, spaces.Box) else gym.wrappers.FlattenObservation(env)


def require_observations(preprocessing: Preprocessing, space: spaces.Space) -> None:
    """Refuse an environment whose single observations are not those of the recordings."""
    if not unstacker(space, preprocessing.observation_shape, 1):
        raise mismatch(space, preprocessing)


def require_same_actions(config: ActorConfig, space: spaces.Space) -> None:
    if require_discrete(space).n != config.n_actions:
        raise InputError(
            f"The environment has the actions {space} and the model was decoded for {config.n_actions}; "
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
