"""Do the checks before training pass the other benchmarks' recordings, and find the faults that are put into them?

The thresholds were chosen on these systems, and that for cuts in images on these very recordings. Those in PUBLISHED
need RL_TRAINED_AGENTS, as in `continuous_tasks`.
"""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks import continuous_tasks, recovery
from benchmarks.harness import Row, main, pooled, table
from benchmarks.systems import SYSTEMS
from latent_actions import Episode, Trajectories
from latent_actions.agents.runs.checking import compare
from latent_actions.data.checks.alignment import Alignment
from latent_actions.data.checks.jumps import Jumps
from latent_actions.data.checks.survey import Survey
from latent_actions.data.episode import is_image
from latent_actions.data.skipping import shifted
from latent_actions.envs import collect
from latent_actions.envs.factory import make_env

SEED, STEPS, IMAGE_STEPS, LABELS, DRAWS = 1, 10_000, 2000, (64, 256), 5
PUBLISHED = ("HalfCheetah", "Hopper", "LunarLanderContinuous", "Pendulum")
GAMES = ("bigfish", "coinrun", "fruitbot", "maze", "miner", "starpilot")
FAULTS = ("late actions", "early actions", "unmarked resets", "wrong values")


def recorded(name: str, noisy: bool) -> tuple[gym.Env, Trajectories]:
    policy, options = None, {"seed": SEED} | ({} if noisy else {"epsilon": 0})
    if name in SYSTEMS:
        env, policy = SYSTEMS[name]()
    elif name in PUBLISHED:
        env, policy = make_env(continuous_tasks.TASKS[name][0]), continuous_tasks.demonstrator(name)
    elif name in GAMES:
        return make_env(game := f"LatentActions/Procgen-{name}-v0"), collect(game, IMAGE_STEPS, **options)
    else:
        env = make_env(*recovery.NAMED[name][:2])
    steps = IMAGE_STEPS if is_image(env.observation_space.shape) else STEPS
    return env, collect(env, steps, policy=policy, **options)


def alarms(data: Trajectories, env: gym.Env) -> list[str]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        survey = Survey(data.capture)
        list(survey.passing(data.episodes, "data"))
        compare(survey, env, Path("data"))
    return [text for warning in caught if (text := str(warning.message)).startswith("data: ")]


def found_shift(data: Trajectories, shift: int = 0) -> int | None:
    alignment = Alignment()
    for episode in data.episodes:
        alignment.add(shifted(episode, -shift))
    return alignment.finding[0] if alignment.finding else None


def finds_resets(data: Trajectories) -> bool:
    jumps = Jumps(data.capture)
    jumps.add(Episode(np.concatenate([episode.observations[:-1] for episode in data.episodes])))
    return jumps.finding() is not None


def finds_wrong_values(data: Trajectories, env: gym.Env) -> bool:
    """Vectors are standardised, as VecNormalize leaves them, and images have their channels reversed."""
    seen, survey = np.concatenate([episode.observations for episode in data.episodes]), Survey(data.capture)
    centre, spread = (None, None) if is_image(data.observation_shape) else (seen.mean(0), seen.std(0) + 1e-8)
    for episode in data.episodes:
        wrong = episode.observations[..., ::-1] if centre is None else (episode.observations - centre) / spread
        survey.ranges.add(replace(episode, observations=wrong))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compare(survey, env, Path("data"))
    return any(str(warning.message).startswith("data: ") for warning in caught)


def run(name: str, noisy: bool, device: str) -> Row:
    env, data = recorded(name, noisy)
    few = (data.keep_labels(count, seed=seed) for count in LABELS for seed in range(DRAWS))
    found = (found_shift(data, 1) == 1, found_shift(data, -1) == -1, finds_resets(data), finds_wrong_values(data, env))
    return {
        "kind": "images" if is_image(data.observation_shape) else "vectors",
        "alarms": alarms(data, env),
        "alarms on few labels": sum(found_shift(labelled) is not None for labelled in few),
        **dict(zip(FAULTS, found, strict=True)),
    }


def report(rows: dict[str, Row]) -> str:
    lines = []
    for kind in ("vectors", "images"):
        for noisy in ("noisy", "deterministic"):
            own = [row for job, row in rows.items() if row["kind"] == kind and job.endswith(noisy)]
            false = sum(bool(row["alarms"]) for row in own)
            few = f"{sum(row['alarms on few labels'] for row in own)} of {len(own) * len(LABELS) * DRAWS}"
            counts = (false, few, *(sum(row[fault] for row in own) for fault in FAULTS))
            lines.append([f"{kind}, {noisy}", len(own), *(pooled(own, str(count)) for count in counts)])
    return table(["", "recordings", "false alarms", "with few labels", *FAULTS], lines)


if __name__ == "__main__":
    jobs = {
        f"{name}/{'noisy' if noisy else 'deterministic'}": partial(run, name, noisy)
        for name in (*recovery.SEEDS, *PUBLISHED, *GAMES)
        for noisy in (True, False)
    }
    main("checks", jobs, report)
