"""Checking a user's recordings against the environment, and before a run learns from them."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from latent_actions.agents.runs.inputs import RunInputs
from latent_actions.agents.runs.reaching import unreachable
from latent_actions.agents.wrappers.adapters import as_recorded, require_observations
from latent_actions.agents.wrappers.capturing import captured, make_env_for
from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.checks.survey import Survey
from latent_actions.data.parts import described
from latent_actions.envs import collect
from latent_actions.errors import InputError
from latent_actions.identifiability.alignment import misalignment

RESETS, RANDOM_STEPS = 16, 400


def check_inputs(inputs: RunInputs, sources: Mapping[Path, Trajectories], *, printed: bool) -> None:
    """Say what the recordings hold, and refuse values that the environment never gives and shifted labels."""
    settings = inputs.settings
    given = (*sources.items(), (settings.labelled, inputs.separately_labelled))
    if printed and not settings.data and (reading := described(inputs.data.capture.parts)):
        print(f"Observations are read as {reading}", flush=True)
    for path, data in ((path, data) for path, data in given if path and data):
        survey = data.survey or _surveyed(data)
        if printed:
            print(f"{path}: {survey.headline()}\n{survey.account()}", flush=True)
        if settings.env is not None and not settings.reading.any_values:
            with env_as_recorded(data.preprocessing, settings.env, settings.env_kwargs) as env:
                compare(survey, env, path)
                # Only the agent's own steps can then tell what its actions do, so they must do the same.
                if not inputs.labelled and not settings.encoder and (cause := unreachable(data, env)):
                    raise InputError(
                        f"{path}: {cause}; check --env, its settings and the recordings' units and time step, or give "
                        "--any-values if they are right."
                    )
    if inputs.labelled and (settings.data or settings.labelled) and settings.reading.action_shift is None:
        found = misalignment(inputs.labelled, inputs.action_space)
        if found and not (found[0] < 0 and _acts_late(inputs)):
            raise InputError(f"{settings.labelled or ', '.join(map(str, sources))}: {found[1]}")


@contextmanager
def env_as_recorded(preprocessing: Preprocessing, name: str, settings: Mapping[str, Any]) -> Iterator[gym.Env]:
    with closing(make_env_for(preprocessing, name, settings)) as env:
        seen = captured(preprocessing, env)
        require_observations(preprocessing, seen.observation_space)
        yield as_recorded(seen)


def compare(survey: Survey, env: gym.Env, path: Path) -> None:
    """Refuse values that `env` never gives."""
    starts = [collect(env, 1, epsilon=1, seed=seed).episodes[0].observations for seed in range(RESETS)]
    for finding in survey.ranges.findings(env.observation_space, survey.capture.pictures(np.concatenate(starts))):
        raise InputError(f"{path}: {finding}, or give --any-values if they are right.")


def _acts_late(inputs: RunInputs) -> bool:
    """Where actions take effect a step late, the environment's own labels look shifted too."""
    if inputs.settings.env is None:
        return False
    with env_as_recorded(inputs.data.preprocessing, inputs.settings.env, inputs.settings.env_kwargs) as env:
        return misalignment(collect(env, RANDOM_STEPS, epsilon=1), None) is not None


def _surveyed(data: Trajectories) -> Survey:
    survey = Survey(data.capture)
    deque(survey.passing(data.episodes), maxlen=0)
    return survey
