"""Returns on seeds that no recording or training used."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import concatenate, create_empty_array
from PIL import Image
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack

from latent_actions.agents.evaluation.quotas import play_quotas
from latent_actions.agents.evaluation.returns import Evaluation, ProcgenEvaluation
from latent_actions.agents.evaluation.returns import normalised as normalised
from latent_actions.agents.sb3.extractor import takes_source
from latent_actions.agents.sb3.policy import LatentPolicy
from latent_actions.agents.wrappers.adapters import (
    actor_of,
    as_recorded,
    require_observations,
    require_same_actions,
    wrap_env,
)
from latent_actions.agents.wrappers.capturing import captured, make_env_for
from latent_actions.agents.wrappers.procgen import ProcgenVecEnv, batched_game
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.data.trajectories import require_discrete
from latent_actions.envs.collection import FIRST_EVALUATION_SEED
from latent_actions.envs.demonstrators import Demonstrator, as_demonstrator, require_fitting_spaces
from latent_actions.envs.procgen.backends import backend_name
from latent_actions.envs.procgen.games import game_of
from latent_actions.envs.procgen.levels import LEVEL_SETTINGS, on_test_levels
from latent_actions.envs.procgen.twins import twinned
from latent_actions.errors import InputError, require_at_least
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.model import LAPO
from latent_actions.storage.files import PathLike, replacing
from latent_actions.training import Trainer
from latent_actions.training.threads import threads_for

COPIES, PROCGEN_COPIES = 25, 32
SEEDS_APART = 100_000
LONGEST_EPISODE = 50_000
MOST_VIDEO_FRAMES = 500
PROCGEN_VIDEO_SIZE = (256, 256)


def evaluate(
    agent: Any,
    env: str | gym.Env | VecEnv,
    episodes: int = 100,
    *,
    deterministic: bool = True,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    video: PathLike | None = None,
) -> Evaluation:
    """Play whole episodes. For one `seed`, every agent meets the same ones, and `collect` never records them.

    A Procgen id is played on the test levels, unless `env_kwargs` names others, with a fixed number of episodes in
    each parallel copy. The result then also has `levels`, `backend` and the benchmark's normalised `score`.

    Args:
        agent: A decoded `LAPO`, a Stable-Baselines3 model, anything that `collect` takes as a policy, or "random".
        env: An id or `module:factory`, which is the fastest, or an environment, which is left open.
        deterministic: Take the most likely action, where the agent has a choice.
        video: A GIF file for the first episode. An environment of your own needs `render_mode="rgb_array"`.
    """
    require_at_least(1, episodes=episodes)
    require_at_least(0, seed=seed)
    if video is not None and Path(video).suffix.lower() != ".gif":
        raise InputError(f"The video {video} would be a GIF; give a name that ends in .gif.")
    if env_kwargs and not isinstance(env, str):
        warnings.warn("`env_kwargs` is ignored, as the environment is already made; give its id.", stacklevel=2)
    seeds = FIRST_EVALUATION_SEED + (seed * SEEDS_APART + np.arange(episodes)) % FIRST_EVALUATION_SEED
    device = getattr(agent, "device", torch.device("cpu"))
    with ExitStack() as stack, Trainer(seed, torch.device(device)).seeded("evaluation"):
        if preprocessing := _preprocessing(agent):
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
        pictures: list[Image.Image] | None = [] if video else None
        # The first episode runs alone, so that an environment that never ends is found out quickly.
        waves = [seeds[:1], *(seeds[start : start + len(envs)] for start in range(1, episodes, len(envs)))]
        results = [
            result
            for wave in waves
            for result in _play(
                _chooser(agent, envs[0], deterministic, wave), envs, wave, pictures if wave is waves[0] else None
            )
        ]
        if video and pictures:
            _write_video(video, pictures, envs[0].metadata)
    return Evaluation(*zip(*results, strict=True))


Chooser = Callable[[Sequence[Any], Sequence[dict[str, Any]]], np.ndarray]


def _preprocessing(agent: Any) -> Preprocessing | None:
    ours = isinstance(agent, LAPO | Actor) or isinstance(getattr(agent, "policy", agent), LatentPolicy)
    return actor_of(agent).config.preprocessing if ours else None


def prepared_for(agent: Any, env: gym.Env) -> gym.Env:
    """`env` as `agent` must see it, once their spaces are known to fit."""
    if not isinstance(env, gym.Env):
        raise InputError(f"A {type(env).__name__} cannot be evaluated in; give an id, a gymnasium.Env or a VecEnv.")
    if isinstance(agent, LAPO | Actor):
        config = actor_of(agent).config
        env = captured(config.preprocessing, env)
        require_observations(config.preprocessing, env.observation_space)
        require_same_actions(config, env.action_space)
        return as_recorded(env)
    if isinstance(getattr(agent, "policy", agent), LatentPolicy):
        preprocessing = actor_of(agent).config.preprocessing
        if not takes_source(agent.observation_space, preprocessing, preprocessing.history):
            env = captured(preprocessing, env)
        env = wrap_env(agent, env)
        return as_recorded(env) if isinstance(agent.observation_space, gym.spaces.Box) else env
    require_fitting_spaces(agent, env.observation_space, env.action_space)
    return env


def _chooser(agent: Any, env: gym.Env, deterministic: bool, seeds: np.ndarray) -> Chooser:
    """Acts in episodes that all begin together."""
    space = require_discrete(env.action_space)
    if isinstance(agent, str) and agent == "random":
        rngs = [np.random.default_rng([seed, 1]) for seed in seeds]
        return lambda observations, infos: space.start + np.array([rng.integers(space.n) for rng in rngs])
    if isinstance(agent, Demonstrator) or not hasattr(agent, "predict"):
        preferences = as_demonstrator(agent, space).preferences
        return lambda observations, infos: space.start + preferences(observations, infos).argmax(1)
    state, starts = None, np.ones(len(seeds), bool)

    def choose(observations: Sequence[Any], infos: Sequence[dict[str, Any]]) -> np.ndarray:
        nonlocal state, starts
        empty: Any = create_empty_array(env.observation_space, len(seeds))
        batch = concatenate(env.observation_space, observations, empty)
        actions, state = agent.predict(batch, state=state, episode_start=starts, deterministic=deterministic)
        starts = np.zeros_like(starts)
        return np.reshape(actions, -1)

    return choose


def _play(
    choose: Chooser, envs: Sequence[gym.Env], seeds: np.ndarray, pictures: list[Image.Image] | None
) -> list[tuple[float, int]]:
    observations, infos = map(
        list, zip(*(env.reset(seed=int(s)) for env, s in zip(envs, seeds, strict=False)), strict=True)
    )
    returns, lengths, running = [0.0] * len(seeds), [0] * len(seeds), set(range(len(seeds)))
    limit = max(LONGEST_EPISODE, (envs[0].spec and envs[0].spec.max_episode_steps) or 0)
    while running:
        if pictures is not None and len(pictures) < MOST_VIDEO_FRAMES:
            pictures.append(_picture(envs[0]))
        actions = choose(observations, infos)
        for copy in sorted(running):
            observations[copy], reward, terminated, truncated, infos[copy] = envs[copy].step(int(actions[copy]))
            returns[copy] += float(reward)
            lengths[copy] += 1
            if terminated or truncated:
                running.remove(copy)
            elif lengths[copy] >= limit:
                raise _never_ends(limit)
    return list(zip(returns, lengths, strict=True))


def _evaluate_vectorised(
    agent: Any, env: VecEnv, seeds: np.ndarray, deterministic: bool, video: PathLike | None
) -> Evaluation:
    if video or not hasattr(agent, "predict"):
        raise InputError(
            "In a VecEnv only models with `predict` can play, and not on video; give the environment's id."
        )

    def watch(variables: dict[str, Any], _: dict[str, Any]) -> None:
        if variables["current_lengths"].max() > LONGEST_EPISODE:
            raise _never_ends(LONGEST_EPISODE)

    if isinstance(getattr(agent, "policy", agent), LatentPolicy):
        env = wrap_env(agent, env)
    env.seed(int(seeds[0]))
    returns, lengths = evaluate_policy(
        agent, env, len(seeds), deterministic, callback=watch, return_episode_rewards=True, warn=False
    )
    return Evaluation(tuple(np.ravel(returns).tolist()), tuple(np.ravel(lengths).tolist()))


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
        _write_video(video, pictures, env.unwrapped.metadata)
    return ProcgenEvaluation(returns, lengths, levels, options.game, options.difficulty, backend_name())


def _procgen_copies(agent: Any, name: str, settings: dict[str, Any], copies: int) -> VecEnv:
    preprocessing = _preprocessing(agent)
    if (game := batched_game(preprocessing, name)) is None:
        return DummyVecEnv([lambda: prepared_for(agent, make_env_for(preprocessing, name, settings))] * copies)
    env: VecEnv = ProcgenVecEnv(game, copies, **settings)
    if isinstance(agent, LAPO | Actor):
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
    require_fitting_spaces(agent, env.observation_space, env.action_space)
    return env


def _write_video(path: PathLike, pictures: list[Image.Image], metadata: Mapping[str, Any]) -> None:
    delay = max(20, round(1000 / metadata.get("render_fps", 30)))
    with replacing(Path(path)) as file:
        pictures[0].save(file, "GIF", save_all=True, append_images=pictures[1:], duration=delay, loop=0)


def _picture(env: gym.Env) -> Image.Image:
    if env.render_mode != "rgb_array":
        raise InputError("A video needs frames; make the environment with render_mode='rgb_array'.")
    try:
        return Image.fromarray(np.asarray(env.render()))
    except gym.error.DependencyNotInstalled as error:
        raise InputError(f"The environment cannot draw a video: {error}") from error


def _never_ends(limit: int) -> InputError:
    return InputError(
        f"An episode was still running after {limit:,} steps, so it has no return; give the environment a time "
        "limit, with TimeLimit or --env-kwargs '{\"max_episode_steps\": 1000}'."
    )
