"""Any agent, demonstrator or random play, behind one way of asking for actions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate
from stable_baselines3.common.vec_env import VecEnv

from latent_actions.agents.actors import actor_in
from latent_actions.agents.checkpoints.checkpoint import Checkpoint
from latent_actions.agents.checkpoints.playing import Playing
from latent_actions.agents.checkpoints.views import batched
from latent_actions.agents.wrappers.adapters import (
    as_recorded,
    refuse_normalised_observations,
    require_observations,
    require_same_actions,
    taking_actions,
    wrap_env,
)
from latent_actions.agents.wrappers.capturing import captured
from latent_actions.agents.wrappers.layouts import takes_source
from latent_actions.envs.demonstrators import Demonstrator, Infos, as_demonstrator, preferred, require_fitting_spaces
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.model import LAPO
from latent_actions.spaces import action_spec

Player = Callable[[Sequence[Any], Infos, np.ndarray, np.ndarray], np.ndarray]
"""From all the copies' observations, infos and episode starts, and the indices of some, to the actions of those."""


def player(agent: Any, copies: Any, deterministic: bool, rngs: Sequence[np.random.Generator]) -> Player:
    """For a list of environments, or a `VecEnv`. Random play draws from each copy's entry in `rngs`."""
    if isinstance(agent, Checkpoint):
        return partial(Playing(agent, copies).act, deterministic=deterministic)
    env = copies if isinstance(copies, VecEnv) else copies[0]
    spec, state = action_spec(env.action_space), None

    def random(observations: Sequence[Any], infos: Infos, starts: np.ndarray, running: np.ndarray) -> np.ndarray:
        return spec.to_env(np.concatenate([spec.random(rngs[copy], 1) for copy in running]))

    def demonstrate(observations: Sequence[Any], infos: Infos, starts: np.ndarray, running: np.ndarray) -> np.ndarray:
        ask = as_demonstrator(agent, spec.space).preferences
        return spec.to_env(preferred(ask([observations[i] for i in running], [infos[i] for i in running]), spec))

    def predict(observations: Sequence[Any], infos: Infos, starts: np.ndarray, running: np.ndarray) -> np.ndarray:
        nonlocal state
        # All copies run at first. An agent that then keeps a state must go on seeing them all.
        shown = running if state is None else np.arange(len(starts))
        batch = batched(env.observation_space, [observations[copy] for copy in shown])
        actions, state = agent.predict(batch, state=state, episode_start=starts[shown], deterministic=deterministic)
        return np.reshape(actions, (len(shown), *spec.space.shape))[np.isin(shown, running)]

    if isinstance(agent, str) and agent == "random":
        return random
    return demonstrate if isinstance(agent, Demonstrator) or not hasattr(agent, "predict") else predict


class Predicting:
    """A checkpoint in a `VecEnv`, as `evaluate_policy` takes it."""

    def __init__(self, checkpoint: Checkpoint, env: VecEnv) -> None:
        self.playing, self.space = Playing(checkpoint, env), batch_space(env.observation_space, env.num_envs)

    def predict(self, observation: Any, state: Any, episode_start: np.ndarray, deterministic: bool) -> tuple[Any, Any]:
        observations, copies = list(iterate(self.space, observation)), np.arange(len(episode_start))
        return self.playing.act(observations, [], episode_start, copies, deterministic), None


class RepeatingActions:
    """An actor that holds each action for as long as a recorded transition lasted, where no wrapper can do that."""

    def __init__(self, actor: Actor) -> None:
        self.actor, self.repeat = actor, actor.config.preprocessing.capture.action_repeat
        self.age, self.held = np.array(0), np.array(0)

    def predict(self, observation: Any, state: Any, episode_start: np.ndarray, deterministic: bool) -> tuple[Any, Any]:
        self.age = np.where(episode_start, 0, self.age + 1)
        actions, new_state = self.actor.predict(observation, state, episode_start, deterministic)
        if (holding := self.age % self.repeat > 0).any():
            actions[holding] = self.held[holding]
            for new, old in zip(new_state or (), state or (), strict=True):
                new[holding] = old[holding]
        self.held = actions
        return actions, new_state


def prepared_for(agent: Any, env: gym.Env) -> gym.Env:
    """`env` as `agent` must see it, once their spaces are known to fit."""
    if not isinstance(env, gym.Env):
        raise InputError(f"A {type(env).__name__} cannot be evaluated in; give an id, a gymnasium.Env or a VecEnv.")
    if (actor := actor_in(agent)) is None:
        if not isinstance(agent, Checkpoint):
            require_fitting_spaces(agent, env.observation_space, env.action_space)
        return env
    preprocessing = actor.config.preprocessing
    if keeps_history(agent):
        env = captured(preprocessing, env)
        require_observations(preprocessing, env.observation_space)
        require_same_actions(actor.config, env.action_space)
        return taking_actions(as_recorded(env), actor.config.actions.space)
    if not takes_source(agent.observation_space, preprocessing, preprocessing.history):
        env = captured(preprocessing, env)
    env = wrap_env(agent, env)
    return as_recorded(env) if isinstance(agent.observation_space, gym.spaces.Box) else env


def prepared_copies(agent: Any, actor: Actor, env: VecEnv) -> VecEnv:
    """`prepared_for`, for an agent that holds this `actor`."""
    if not keeps_history(agent):
        env = wrap_env(agent, env)
        return as_recorded(env) if isinstance(agent.observation_space, gym.spaces.Box) else env
    refuse_normalised_observations(env)
    require_same_actions(actor.config, env.action_space)
    env = env if actor.config.preprocessing.capture.keys else as_recorded(env)
    return taking_actions(env, actor.config.actions.space)


def keeps_history(agent: Any) -> bool:
    """Our own `predict` carries earlier frames in its `state`, where a Stable-Baselines3 agent needs `wrap_env`."""
    return isinstance(agent, LAPO | Actor)
