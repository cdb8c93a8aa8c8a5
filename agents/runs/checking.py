"""Checking a user's recordings against the environment, and before a run learns from them."""

import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from latent_actions.agents.runs.inputs import RunInputs
from latent_actions.agents.wrappers.adapters import as_recorded, require_observations
from latent_actions.agents.wrappers.capturing import captured, make_env_for
from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.checks.alignment import Alignment
from latent_actions.data.checks.survey import Survey
from latent_actions.data.parts import described
from latent_actions.envs import collect
from latent_actions.errors import InputError

RESETS, RANDOM_STEPS = 16, 1000


def check_inputs(inputs: RunInputs, *, printed: bool) -> None:
    """Say what --data and --labelled hold, warn of what is odd, and refuse to learn from labels in the wrong rows."""
    settings = inputs.settings
    given = ((settings.data, inputs.data), (settings.labelled, inputs.separately_labelled))
    if printed and not settings.data and (reading := described(inputs.data.capture.parts)):
        print(f"Observations are read as {reading}", flush=True)
    for path, data in ((path, data) for path, data in given if path and data):
        survey = data.survey or _surveyed(data, path, settings.reading.action_shift)
        if printed:
            print(f"{path}: {survey.headline()}\n{survey.account()}", flush=True)
        trained_on = inputs.labelled is not None and path == (settings.labelled or settings.data)
        misaligned = trained_on and settings.reading.action_shift is None and survey.alignment.finding
        if settings.env is not None:
            with env_as_recorded(data.preprocessing, settings.env, settings.env_kwargs) as env:
                compare(survey, env, path)
                if misaligned and misaligned[0] == _own_shift(env):
                    continue
        if misaligned:
            raise InputError(f"{path}: {misaligned[1]}")


@contextmanager
def env_as_recorded(preprocessing: Preprocessing, name: str, settings: Mapping[str, Any]) -> Iterator[gym.Env]:
    with closing(make_env_for(preprocessing, name, settings)) as env:
        seen = captured(preprocessing, env)
        require_observations(preprocessing, seen.observation_space)
        yield as_recorded(seen)


def compare(survey: Survey, env: gym.Env, path: Path) -> None:
    """Warn of values that `env` never gives."""
    starts = [collect(env, 1, epsilon=1, seed=seed).episodes[0].observations for seed in range(RESETS)]
    for finding in survey.ranges.findings(env.observation_space, survey.capture.pictures(np.concatenate(starts))):
        warnings.warn(f"{path}: {finding}", stacklevel=1)


def _surveyed(data: Trajectories, path: Path, shift: int | None) -> Survey:
    survey = Survey(data.capture, shift)
    deque(survey.passing(data.episodes, path), maxlen=0)
    return survey


def _own_shift(env: gym.Env) -> int | None:
    """Where actions take effect a step late, the environment's own labels look shifted too."""
    alignment = Alignment()
    for episode in collect(env, RANDOM_STEPS, epsilon=1).episodes:
        alignment.add(episode)
    return alignment.finding[0] if alignment.finding else None
