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

from latent_actions.agents.actors import actor_of
from latent_actions.agents.evaluation.evaluate import SEEDS_APART
from latent_actions.agents.evaluation.players import prepared_for
from latent_actions.agents.reports.parts import cause
from latent_actions.agents.reports.pictures import rgb
from latent_actions.agents.runs.folder import RunFolder
from latent_actions.agents.runs.settings import unseen_settings
from latent_actions.agents.wrappers.capturing import make_env_for
from latent_actions.data.episode import is_image
from latent_actions.envs.collection import FIRST_EVALUATION_SEED
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor
from latent_actions.training import Trainer

MOST_FRAMES, MOST_FRAMES_A_SECOND, LONGEST_SIDE = 120, 20, 320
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
def roll_out(run: RunFolder, episode: int) -> Rollout:
    """The latest agent, on the seed of its evaluation's `episode`."""
    actor, name = actor_of(run.path), run.settings["env"]
    settings = unseen_settings(name, run.settings["env_kwargs"], run.settings.get("test_levels"))
    seed = FIRST_EVALUATION_SEED + (run.settings["seed"] * SEEDS_APART + episode) % FIRST_EVALUATION_SEED
    greedy = not run.samples(actor.config.preprocessing)

    def played(settings: dict[str, Any], start: Rollout) -> Rollout:
        env = make_env_for(actor.config.preprocessing, name, settings)
        drawing = nullcontext() if start.render_error else _mujoco_failing_once(env)
        with closing(env), Trainer(seed, torch.device("cpu")).seeded("film"), drawing:
            return _play(actor, prepared_for(actor, env), seed, greedy, start)

    try:
        return played(settings | {"render_mode": "rgb_array"}, Rollout())
    except Exception as error:  # Whatever is wrong with more than drawing is raised again below.
        render_error = cause(error)
    return played(settings, Rollout(render_error=render_error))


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


def _play(actor: Actor, env: gym.Env, seed: int, greedy: bool, played: Rollout) -> Rollout:
    rate = (env.metadata.get("render_fps") or 30) / actor.config.preprocessing.capture.action_repeat
    stride = min(4, math.ceil(rate / MOST_FRAMES_A_SECOND))
    played.seconds_a_frame = stride / rate
    observation, state = env.reset(seed=seed)[0], None

    def film() -> None:
        if not played.render_error:
            played.frames.append(_shrunk(env.render()))
        elif is_image(np.shape(observation)) and np.asarray(observation).dtype == np.uint8:
            played.frames.append(_shrunk(observation))

    film()
    deadline = time.monotonic() + MOST_SECONDS
    for step in range(1, stride * MOST_FRAMES + 1):
        action, state = actor.predict(observation, state, deterministic=greedy)
        observation, reward, terminated, truncated, _ = env.step(action if action.ndim else int(action))
        played.actions.append(actor.config.actions.from_env(action).tolist())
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
