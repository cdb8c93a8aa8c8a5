"""Learning what the latent actions mean by acting, with no labels."""

import copy
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import gymnasium as gym

from latent_actions.agents.methods.exploration import DISCRETE_STEPS, DRAFT_STEPS, explore
from latent_actions.agents.wrappers.adapters import require_name, require_observations
from latent_actions.agents.wrappers.capturing import captured, make_env_for, needs_wrapper
from latent_actions.agents.wrappers.layouts import takes_source
from latent_actions.agents.wrappers.procgen import ProcgenVecEnv, batched_game
from latent_actions.data import Preprocessing, Trajectories
from latent_actions.envs.factory import make_vector_env
from latent_actions.envs.recorder import as_vector
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.selection import decoder_class
from latent_actions.lapo.model import LAPO
from latent_actions.spaces import action_spec

STEPS_PER_PROCGEN_COPY, MOST_PROCGEN_COPIES = 32, 32


def ground(
    model: LAPO,
    env: str | gym.Env | gym.vector.VectorEnv | ProcgenVecEnv,
    steps: int | None = None,
    *,
    head: str | type[Decoder] = "auto",
    videos: Trajectories | None = None,
    seed: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> LAPO:
    """Fit `model`'s decoder on exactly `steps` steps of its own in `env`, and return the model.

    It acts at random first, and then by turns decodes the policy and follows it with noise, which reaches the states
    that the recordings were made in. Rewards are not used. After a frame skip, each of the `steps` repeats its action
    for as long as a recorded transition lasted.

    Args:
        steps: By default 256 for Discrete actions, and otherwise 20,000.
        head, videos: As in `LAPO.learn_decoder`.
        seed: By default the model's.
        env_kwargs: Settings for an environment given by name.
    """
    require_at_least(1, steps=steps)
    require_name(env, env_kwargs=env_kwargs)
    preprocessing, head = model.require_policy("ground").preprocessing, DECODERS.name_of(head)
    DECODERS.load(head)
    env = env.vector if isinstance(env, ProcgenVecEnv) else env
    if not isinstance(env, str | gym.Env | gym.vector.VectorEnv):
        raise InputError(f"ground cannot act in a {type(env).__name__}; give a Gymnasium environment or its id.")
    if isinstance(env, gym.vector.VectorEnv):
        seen = env.single_observation_space
        keyed = preprocessing.capture.keys and isinstance(seen, gym.spaces.Dict)
        if keyed or takes_source(seen, preprocessing, 1) or needs_wrapper(preprocessing, seen, env.metadata):
            raise InputError(
                "The model needs rendered or resized frames, repeated actions or chosen keys, which cannot be added "
                "to a vector environment; give a single one, or its id."
            )
    with (
        closing(grounding_env(preprocessing, env, steps, env_kwargs))
        if isinstance(env, str)
        else nullcontext(env) as opened
    ):
        decode_by_acting(model, opened, steps, head, videos, model.seed if seed is None else seed)
    return model


def decode_by_acting(
    model: LAPO, env: Any, steps: int | None, head: str, videos: Trajectories | None, seed: int
) -> Trajectories:
    """The work of `ground` in an open environment. It returns the steps that were taken."""
    preprocessing = model.require_policy("ground").preprocessing
    vector = as_vector(captured(preprocessing, env) if isinstance(env, gym.Env) else env)
    require_observations(preprocessing, vector.single_observation_space)
    spec = action_spec(vector.single_action_space)
    relabels = decoder_class(head, model.require_dynamics("ground").categorical, spec).conditions_on == "transition"
    if relabels and videos is None and model.recordings is None:
        raise InputError(f"The head {head!r} labels the recordings and clones them; give them as `videos`.")
    draft = copy.copy(model)
    draft.settings = replace(model.settings, policy_steps=min(DRAFT_STEPS, model.settings.policy_steps or DRAFT_STEPS))
    # Where a table of the codes is good enough to act on, cloning waits for the last of the steps.
    meanwhile = "code" if spec.categorical and (relabels or head == "auto") else head

    def refit(own: Trajectories) -> Actor:
        return draft.learn_decoder(own, head=meanwhile, videos=videos).require_actor("ground")

    own = explore(vector, steps, refit, seed)
    model.learn_decoder(own, head=head, videos=videos)
    return own


def grounding_env(
    preprocessing: Preprocessing, name: str, steps: int | None, settings: Mapping[str, Any] | None = None
) -> gym.Env | gym.vector.VectorEnv:
    """One copy, or several of a Procgen game: in one, a few hundred steps would all be taken on the same level."""
    if batched_game(preprocessing, name):
        copies = (steps or DISCRETE_STEPS) // STEPS_PER_PROCGEN_COPY
        return make_vector_env(name, settings, min(max(1, copies), MOST_PROCGEN_COPIES))
    return make_env_for(preprocessing, name, settings)
