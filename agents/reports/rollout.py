"""The start of one unseen episode, with frames if the environment has any."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from PIL import Image

from latent_actions.agents.actors import preprocessing_of
from latent_actions.agents.checkpoints.checkpoint import Checkpoint
from latent_actions.agents.evaluation.evaluate import SEEDS_APART
from latent_actions.agents.evaluation.players import player, prepared_for
from latent_actions.agents.reports.parts import cause
from latent_actions.agents.runs.folder import RunFolder
from latent_actions.agents.runs.loading import load_agent
from latent_actions.agents.runs.settings import unseen_settings
from latent_actions.agents.wrappers.capturing import make_env_for
from latent_actions.data.capture import Capture
from latent_actions.data.drawing import rgb
from latent_actions.data.episode import Episode, is_image
from latent_actions.envs.collection import FIRST_EVALUATION_SEED
from latent_actions.envs.procgen.twins import twinned
from latent_actions.errors import InputError
from latent_actions.spaces import action_spec
from latent_actions.training import Trainer

MOST_FRAMES, MOST_FRAMES_A_SECOND, LONGEST_SIDE = 120, 20, 320
RECORDED_SECONDS_A_FRAME = 1 / 15
MOST_SECONDS = 3.0
"""A slow environment gets a shorter film."""
_mujoco_errors: list[str] = []
"""Once MuJoCo has failed to start OpenGL, a second try aborts the whole process."""


@dataclass
class Rollout:
    """
    Attributes:
        actions: In their stored form.
        render_error: Why the environment gave no frames.
    """

    actions: list[Any] = field(default_factory=list)
    frames: list[np.ndarray] = field(default_factory=list)
    seconds_a_frame: float = 0.0
    total_reward: float = 0.0
    ended: bool = False
    render_error: str = ""


@contextmanager
def _headless() -> Iterator[None]:
    """Gymnasium's own environments draw with SDL, which otherwise looks for a display and prints errors."""
    chosen = "SDL_VIDEODRIVER" in os.environ
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    try:
        yield
    finally:
        if not chosen:
            os.environ.pop("SDL_VIDEODRIVER", None)


@_headless()
def roll_out(run: RunFolder, episode: int, demonstrator: Any = None) -> Rollout:
    """The latest agent, or else the `demonstrator`, on the seed of their evaluation's `episode`."""
    agent, name = demonstrator or Checkpoint.of(load_agent(run.path, device="cpu")), run.settings["env"]
    preprocessing = None if demonstrator else preprocessing_of(agent)
    settings = unseen_settings(name, run.settings["env_kwargs"], run.settings.get("test_levels"))
    seed = FIRST_EVALUATION_SEED + (run.settings["seed"] * SEEDS_APART + episode) % FIRST_EVALUATION_SEED
    greedy = preprocessing is None or not run.samples(preprocessing)

    def played(settings: dict[str, Any], start: Rollout) -> Rollout:
        env = make_env_for(preprocessing, name, settings)
        drawing = nullcontext() if start.render_error else _mujoco_failing_once(env)
        with closing(env), Trainer(seed, torch.device("cpu")).seeded("film"), drawing, twinned(env, agent):
            return _play(agent, prepared_for(agent, env), seed, greedy, start)

    try:
        return played(settings | {"render_mode": "rgb_array"}, Rollout())
    except Exception as error:  # Whatever is wrong with more than drawing is raised again below.
        render_error = cause(error)
    return played(settings, Rollout(render_error=render_error))


def replay(episode: Episode, capture: Capture) -> Rollout:
    """The start of a recorded episode of images."""
    shown = episode.cut(0, min(len(episode), MOST_FRAMES))
    actions = shown.actions.tolist() if shown.actions is not None and shown.labelled.all() else []
    return Rollout(actions, [*map(_shrunk, capture.pictures(shown.observations))], RECORDED_SECONDS_A_FRAME)


@contextmanager
def _mujoco_failing_once(env: gym.Env) -> Iterator[None]:
    if not env.has_wrapper_attr("mujoco_renderer"):
        yield
        return
    if not _mujoco_errors:
        try:
            yield
            return
        except Exception as error:
            _mujoco_errors.append(cause(error))
    raise InputError(f"{_mujoco_errors[0]} Without a display, set MUJOCO_GL to egl or osmesa.")


def _play(agent: Any, env: gym.Env, seed: int, greedy: bool, played: Rollout) -> Rollout:
    preprocessing, spec = preprocessing_of(agent), action_spec(env.action_space)
    rate = (env.metadata.get("render_fps") or 30) / (preprocessing.capture.action_repeat if preprocessing else 1)
    stride = min(4, math.ceil(rate / MOST_FRAMES_A_SECOND))
    played.seconds_a_frame = stride / rate
    choose, (observation, info) = player(agent, [env], greedy, []), env.reset(seed=seed)

    def film() -> None:
        if not played.render_error:
            played.frames.append(_shrunk(env.render()))
        elif is_image(np.shape(observation)) and np.asarray(observation).dtype == np.uint8:
            played.frames.append(_shrunk(observation))

    film()
    deadline = time.monotonic() + MOST_SECONDS
    for step in range(1, stride * MOST_FRAMES + 1):
        (action,) = choose([observation], [info], np.array([step == 1]), np.arange(1))
        observation, reward, terminated, truncated, info = env.step(action if action.ndim else int(action))
        played.actions.append(spec.from_env(action).tolist())
        played.total_reward += float(reward)
        played.ended = bool(terminated or truncated)
        if step % stride == 0 or played.ended:
            film()
        if played.ended or time.monotonic() > deadline:
            break
    return played


def _shrunk(frame: Any) -> np.ndarray:
    if np.ndim(frame) not in (2, 3):
        raise ValueError("render() returned no image")
    image = Image.fromarray(rgb(np.asarray(frame, np.uint8)))
    return np.asarray(image.reduce(math.ceil(max(image.size) / LONGEST_SIDE)))
