"""Learning what the latent actions mean by acting, with no labels."""

import copy
from collections.abc import Mapping
from contextlib import closing, nullcontext
from typing import Any

import gymnasium as gym

from latent_actions.agents.methods.exploration import DISCRETE_STEPS, Draft, explore, for_drafts
from latent_actions.agents.wrappers.adapters import require_name
from latent_actions.agents.wrappers.capturing import make_env_for, needs_wrapper
from latent_actions.agents.wrappers.layouts import takes_source
from latent_actions.agents.wrappers.procgen import ProcgenVecEnv, batched_game
from latent_actions.data import Preprocessing, Trajectories
from latent_actions.envs.factory import make_vector_env
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.selection import decoder_class
from latent_actions.lapo.demonstrations import Labels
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
    """Fit `model`'s decoder on steps of its own in `env`, and return the model.

    It acts at random first, and then by turns decodes the policy and follows it with noise, which reaches the states
    that the recordings were made in. Rewards are not used. After a frame skip, each of the `steps` repeats its action
    for as long as a recorded transition lasted.

    Args:
        steps: Exactly how many. By default 20,000 for actions that are not Discrete. Discrete ones take 256, and more
            while that changes what is read in the recordings: up to 2,000 on vectors and 20,000 on images.
        head, videos: As in `LAPO.learn_decoder`.
        seed: By default the model's.
        env_kwargs: Settings for an environment given by name.
    """
    require_at_least(1, steps=steps)
    require_name(env, env_kwargs=env_kwargs)
    head = DECODERS.name_of(head)
    clones = head == "auto" and videos is not None
    preprocessing = (model.require_dynamics if clones else model.require_policy)("ground").preprocessing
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
    dynamics = model.require_dynamics("ground")
    spec = action_spec(env.action_space if isinstance(env, gym.Env) else env.single_action_space)
    relabels = decoder_class(head, dynamics.categorical, spec).conditions_on == "transition"
    if (videos := model.recordings if videos is None else videos) is None and relabels:
        raise InputError(f"The head {head!r} labels the recordings and clones them; give them as `videos`.")
    reader = model.reader(videos) if model.reads_by_evidence(head, spec) else None
    draft = copy.copy(model)
    draft.settings = for_drafts(model.settings)
    # Where a table of the codes is good enough to act on, cloning waits for the last of the steps.
    meanwhile = "code" if spec.categorical and relabels else head

    def refit(own: Trajectories) -> Draft:
        labels = Labels.of(own, None, model.device)
        if reader is None:
            return Draft(draft.fit_actor(labels, meanwhile, videos).require_actor("ground"))
        with model.trainer as trainer:
            reading = reader.read(trainer, draft.settings, labels, draft=True)
        return Draft(reading.actor, reading.actions, reading.contest.disputed if reading.contest else 0)

    if spec.categorical and (reader is None or videos is None):  # Nothing would show when to stop.
        steps = steps or DISCRETE_STEPS
    own = explore(env, dynamics.preprocessing, videos, steps, refit, seed)
    model.fit_actor(Labels.of(own, None, model.device), head, videos, reader=reader)
    return own


def grounding_env(
    preprocessing: Preprocessing, name: str, steps: int | None, settings: Mapping[str, Any] | None = None
) -> gym.Env | gym.vector.VectorEnv:
    """One copy, or several of a Procgen game: in one, a few hundred steps would all be taken on the same level."""
    if batched_game(preprocessing, name):
        copies = (steps or DISCRETE_STEPS) // STEPS_PER_PROCGEN_COPY
        return make_vector_env(name, settings, min(max(1, copies), MOST_PROCGEN_COPIES))
    return make_env_for(preprocessing, name, settings)
