"""Learning what the codes mean by acting, with no labels."""

from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np

from latent_actions.agents.wrappers.adapters import require_name, require_observations
from latent_actions.agents.wrappers.capturing import captured, make_env_for, needs_wrapper
from latent_actions.agents.wrappers.layouts import takes_source
from latent_actions.agents.wrappers.procgen import ProcgenVecEnv, batched_game
from latent_actions.data import Episode, Preprocessing, Trajectories
from latent_actions.envs.collection import training_seed
from latent_actions.envs.demonstrators import Infos
from latent_actions.envs.factory import make_vector_env
from latent_actions.envs.recorder import Choice, as_array, as_vector, record
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.selection import decoder_class
from latent_actions.lapo.model import LAPO
from latent_actions.spaces import action_spec

EXPLORATION = 0.5
STEPS_PER_PROCGEN_COPY, MOST_PROCGEN_COPIES = 32, 32


def ground(
    model: LAPO,
    env: str | gym.Env | gym.vector.VectorEnv | ProcgenVecEnv,
    steps: int = 256,
    *,
    head: str | type[Decoder] = "auto",
    videos: Trajectories | None = None,
    seed: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> LAPO:
    """Fit `model`'s decoder on exactly `steps` steps of its own in `env`, and return the model.

    The first half tries every action equally often. The second follows the policy decoded from the first, half of
    the time, which reaches the states that the recordings were made in. Rewards are not used. After a
    frame skip, each of the `steps` repeats its action for as long as a recorded transition lasted.

    Args:
        head, videos: As in `LAPO.learn_decoder`.
        seed: By default the model's.
        env_kwargs: Settings for an environment given by name.
    """
    require_at_least(1, steps=steps)
    require_name(env, env_kwargs=env_kwargs)
    preprocessing, head = model.require_policy("ground").preprocessing, DECODERS.name_of(head)
    DECODERS.load(head)
    relabels = decoder_class(head, model.require_dynamics("ground").categorical).conditions_on == "transition"
    if relabels and videos is None and model.recordings is None:
        raise InputError(f"The head {head!r} labels the recordings and clones them; give them as `videos`.")
    env = env.vector if isinstance(env, ProcgenVecEnv) else env
    if not isinstance(env, str | gym.Env | gym.vector.VectorEnv):
        raise InputError(f"ground cannot act in a {type(env).__name__}; give a Gymnasium environment or its id.")
    rng = np.random.default_rng([model.seed if seed is None else seed, steps])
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
        vector = as_vector(captured(preprocessing, opened) if isinstance(opened, gym.Env) else opened)
        spec, observation_space = action_spec(vector.single_action_space), vector.single_observation_space
        require_observations(preprocessing, observation_space)
        queue: list[Any] = []
        state = None

        def try_everything(observations: Sequence[Any], infos: Infos, starts: np.ndarray) -> Choice:
            while len(queue) < len(starts):
                queue.extend(spec.covering(rng))
            return np.array([queue.pop(0) for _ in starts]), np.ones(len(starts), bool)

        def follow(observations: Sequence[Any], infos: Infos, starts: np.ndarray) -> Choice:
            nonlocal state
            batch = np.stack([as_array(observation_space, observation) for observation in observations])
            chosen, state = model.predict(batch, state, starts, deterministic=True)
            explored = rng.random(len(starts)) < EXPLORATION
            return np.where(explored, try_everything(observations, infos, starts)[0], spec.from_env(chosen)), explored

        first = min(steps, max(steps // 2, spec.size))
        episodes: list[Episode] = []
        for actor, count in ((try_everything, first), (follow, steps - first)):
            if count:
                episodes += record(vector, actor, count, training_seed(rng))
                own = Trajectories(episodes, action_space=spec.space)
                # Cloning is slow, so it waits for the last of the steps.
                waits = (relabels or head == "auto") and len(own) < steps
                model.learn_decoder(own, head="code" if waits else head, videos=videos)
    return model


def grounding_env(
    preprocessing: Preprocessing, name: str, steps: int, settings: Mapping[str, Any] | None = None
) -> gym.Env | gym.vector.VectorEnv:
    """One copy, or several of a Procgen game: in one, a few hundred steps would all be taken on the same level."""
    if batched_game(preprocessing, name):
        return make_vector_env(name, settings, min(max(1, steps // STEPS_PER_PROCGEN_COPY), MOST_PROCGEN_COPIES))
    return make_env_for(preprocessing, name, settings)
