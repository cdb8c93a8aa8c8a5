"""Returns on seeds that no recording or training used."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from PIL import Image
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack

from latent_actions.agents.actors import actor_in, actor_of, preprocessing_of
from latent_actions.agents.checkpoints.checkpoint import Checkpoint, CheckpointDemonstrator
from latent_actions.agents.evaluation.episodes import FiniteVecEnv, play_quotas, play_seeds
from latent_actions.agents.evaluation.players import (
    Predicting,
    RepeatingActions,
    keeps_history,
    prepared_copies,
    prepared_for,
)
from latent_actions.agents.evaluation.returns import Evaluation, ProcgenEvaluation
from latent_actions.agents.evaluation.video import MOST_VIDEO_FRAMES, picture, require_replaceable, write_video
from latent_actions.agents.wrappers.adapters import require_observations, require_same_actions, wrap_env
from latent_actions.agents.wrappers.capturing import MARK, make_env_for
from latent_actions.agents.wrappers.normalising import own_rewards
from latent_actions.agents.wrappers.procgen import ProcgenVecEnv, batched_game
from latent_actions.data import Preprocessing
from latent_actions.envs.collection import FIRST_EVALUATION_SEED
from latent_actions.envs.demonstrators import require_fitting_spaces
from latent_actions.envs.procgen.backends import backend_name
from latent_actions.envs.procgen.games import game_of
from latent_actions.envs.procgen.levels import LEVEL_SETTINGS, on_test_levels
from latent_actions.envs.procgen.twins import twinned
from latent_actions.envs.time_limit import require_ends
from latent_actions.errors import InputError, require_at_least
from latent_actions.storage.files import PathLike
from latent_actions.training import Trainer, threads_for

COPIES, PROCGEN_COPIES = 25, 32
SEEDS_APART = 100_000
PROCGEN_VIDEO_SIZE = (256, 256)


def evaluate(
    agent: Any,
    env: str | gym.Env | VecEnv,
    episodes: int = 100,
    *,
    deterministic: bool | None = None,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    video: PathLike | None = None,
    force: bool = False,
) -> Evaluation:
    """Play whole episodes. For one `seed`, every agent meets the same ones, and `collect` never records them.

    A Procgen id is played on the test levels, unless `env_kwargs` names others, with a fixed number of episodes in
    each parallel copy. The result then also has `levels`, `backend` and the benchmark's normalised `score`.

    Args:
        agent: A decoded `LAPO`, a Stable-Baselines3 model, anything that `collect` takes as a policy, or "random".
        env: An id or `module:factory`, which is the fastest, or an environment, which is left open.
        deterministic: Take the most likely action, where the agent has a choice. By default, as in `train`, our
            own agents sample on images, and all else is greedy.
        video: A GIF file for the first episode. An environment of your own needs `render_mode="rgb_array"`.
        force: Replace `video` even if it is not a GIF that we wrote.
    """
    require_at_least(1, episodes=episodes)
    require_at_least(0, seed=seed)
    if video is not None and Path(video).suffix.lower() != ".gif":
        raise InputError(f"The video {video} would be a GIF; give a name that ends in .gif.")
    if video is not None and not force:
        require_replaceable(Path(video))
    if env_kwargs and not isinstance(env, str):
        raise InputError("`env_kwargs` cannot change an environment that is already made; give its id, or omit them.")
    seeds = FIRST_EVALUATION_SEED + (seed * SEEDS_APART + np.arange(episodes)) % FIRST_EVALUATION_SEED
    if isinstance(agent, CheckpointDemonstrator):
        agent, deterministic = agent.checkpoint, True
    elif isinstance(agent, BaseAlgorithm | BasePolicy):
        agent = Checkpoint.of(agent)
    device = getattr(agent, "device", torch.device("cpu"))
    preprocessing = preprocessing_of(agent)
    if deterministic is None:
        deterministic = not samples_by_default(preprocessing)
    with ExitStack() as stack, Trainer(seed, torch.device(device)).seeded("evaluation"):
        if preprocessing:
            stack.enter_context(threads_for(preprocessing))
        if isinstance(env, VecEnv):
            return _evaluate_vectorised(agent, env, seeds, deterministic, video)
        if isinstance(env, str):
            settings = {**(env_kwargs or {}), **({"render_mode": "rgb_array"} if video else {})}
            if game_of(env):
                return _evaluate_procgen(agent, env, settings, seeds, deterministic, video)
            made = (make_env_for(preprocessing, env, settings) for _ in range(min(episodes, COPIES)))
            envs = [stack.enter_context(closing(copy)) for copy in made]
        else:
            envs = [env]
        envs = [prepared_for(agent, copy) for copy in envs]
        stack.enter_context(twinned(envs[0], agent))
        pictures: list[Image.Image] = []

        def film() -> None:
            if video and len(pictures) < MOST_VIDEO_FRAMES:
                pictures.append(picture(envs[0]))

        # The first episode runs alone, so that an environment that never ends is found out quickly.
        results = play_seeds(agent, envs, seeds[:1], deterministic, film)
        for start in range(1, episodes, len(envs)):
            results += play_seeds(agent, envs, seeds[start : start + len(envs)], deterministic, lambda: None)
        if video:
            write_video(video, pictures, envs[0].metadata)
    returns, lengths, successes = zip(*results, strict=True)
    told = any(success is not None for success in successes)
    return Evaluation(returns, lengths, successes=tuple(map(bool, successes)) * told)


def samples_by_default(preprocessing: Preprocessing | None) -> bool:
    """Whether an agent that comes without its run is evaluated by sampling, as our own are on images."""
    return preprocessing is not None and preprocessing.image_size is not None


def _evaluate_vectorised(
    agent: Any, env: VecEnv, seeds: np.ndarray, deterministic: bool, video: PathLike | None
) -> Evaluation:
    if video or not hasattr(agent, "predict"):
        raise InputError(
            "In a VecEnv only models with `predict` can play, and not on video; give the environment's id."
        )

    repeat = 1
    if actor := actor_in(agent):
        env = prepared_copies(agent, actor, env)
    if actor and keeps_history(agent) and not env.has_attr(MARK):
        agent = RepeatingActions(actor)
        repeat = agent.repeat
    if isinstance(agent, Checkpoint):
        agent = Predicting(agent, env)
    env.seed(int(seeds[0]))
    with own_rewards(env):
        returns, lengths = evaluate_policy(
            agent,
            FiniteVecEnv(env),
            len(seeds),
            deterministic,
            callback=require_ends,
            return_episode_rewards=True,
            warn=False,
        )
    return Evaluation(tuple(np.ravel(returns).tolist()), tuple((-(-np.ravel(lengths) // repeat)).tolist()))


def _evaluate_procgen(
    agent: Any, name: str, settings: dict[str, Any], seeds: np.ndarray, deterministic: bool, video: PathLike | None
) -> ProcgenEvaluation:
    settings = settings if settings.keys() & LEVEL_SETTINGS else on_test_levels(settings)
    pictures: list[Image.Image] = []

    def film() -> None:
        if video and len(pictures) < MOST_VIDEO_FRAMES:
            frame = env.env_method("render", indices=0)[0]
            pictures.append(Image.fromarray(frame).resize(PROCGEN_VIDEO_SIZE, Image.Resampling.NEAREST))

    with closing(_procgen_copies(agent, name, settings, min(len(seeds), PROCGEN_COPIES))) as env, twinned(env, agent):
        returns, lengths, levels = zip(
            *play_quotas(agent, env, len(seeds), deterministic, int(seeds[0]), film), strict=True
        )
        options = env.get_attr("options")[0]
    if video:
        write_video(video, pictures, env.unwrapped.metadata)
    return ProcgenEvaluation(returns, lengths, levels, options.game, options.difficulty, backend_name())


def _procgen_copies(agent: Any, name: str, settings: dict[str, Any], copies: int) -> VecEnv:
    preprocessing = preprocessing_of(agent)
    if (game := batched_game(preprocessing, name)) is None:
        return DummyVecEnv([lambda: prepared_for(agent, make_env_for(preprocessing, name, settings))] * copies)
    env: VecEnv = ProcgenVecEnv(game, copies, **settings)
    if keeps_history(agent):
        config = actor_of(agent).config
        require_observations(config.preprocessing, env.observation_space)
        require_same_actions(config, env.action_space)
        return env
    if preprocessing:
        return wrap_env(agent, env)
    # A checkpoint tells how many frames it was trained on only by its channels.
    shape = getattr(getattr(agent, "observation_space", None), "shape", None) or ()
    if len(shape) == 3 and (stacked := int(np.prod(shape)) // gym.spaces.flatdim(env.observation_space)) > 1:
        env = VecFrameStack(env, stacked)
    if not isinstance(agent, Checkpoint):
        require_fitting_spaces(agent, env.observation_space, env.action_space)
    return env
