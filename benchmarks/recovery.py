"""Does stage 1 find the true actions, and their number, on every seed? Default settings, no labels."""

import time
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Row, main, pooled, table
from benchmarks.scoring import ceilings, scores_of
from benchmarks.systems import SYSTEMS
from latent_actions import LAPO, Trajectories
from latent_actions.envs import collect

POINT_MASS, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"
NAMED: dict[str, tuple[str, dict[str, Any], int]] = {
    "Forage": (FORAGE, {}, 2),
    "Forage, 3 distractors": (FORAGE, {"distractors": 3}, 2),
    "PointMass": (POINT_MASS, {}, 5),
    "CartPole": ("CartPole-v1", {}, 5),
    "MountainCar": ("MountainCar-v0", {}, 5),
    "Acrobot": ("Acrobot-v1", {}, 5),
    "PointMass, sensor noise 0.01": (POINT_MASS, {"noise": 0.01}, 1),
}
SEEDS = {name: seeds for name, (_, _, seeds) in NAMED.items()} | dict.fromkeys(SYSTEMS, 1)
STEPS, TEST_STEPS, IMAGE_CEILING_STEPS = 30_000, 6_000, 1000


def record(name: str, steps: int, seed: int) -> Trajectories:
    if name in NAMED:
        return collect(NAMED[name][0], steps, env_kwargs=NAMED[name][1], seed=seed)
    env, policy = SYSTEMS[name]()
    return collect(env, steps, policy=policy, seed=seed)


def run(name: str, seed: int, device: str) -> Row:
    training, test = record(name, STEPS, seed), record(name, TEST_STEPS, 1000 + seed)
    start = time.perf_counter()
    model = LAPO(seed=seed, device=device).learn_actions(training, hold_out=False)
    row = {"stage_1_seconds": time.perf_counter() - start, "actions": int(test.actions.max()) + 1}
    steps = IMAGE_CEILING_STEPS if len(test.observation_shape) == 3 else None
    return row | asdict(scores_of(model, test)) | (ceilings(training, test, device, steps) if seed == 0 else {})


def report(rows: dict[str, Row]) -> str:
    def line(name: str) -> list[Any]:
        runs = [rows[f"{name}/{seed}"] for seed in range(SEEDS[name]) if f"{name}/{seed}" in rows]
        keys = ("determinism", "disentanglement", "informativeness", "informativeness_when_random")
        first = runs[0]
        return [
            name,
            first["actions"],
            ", ".join(str(run["codes_in_use"]) for run in runs),
            *(pooled(runs, f"{np.min([run[key] for run in runs]):.3f}") for key in keys),
            f"{first['state_only']:.3f} / {first['state_only_when_random']:.2f}",
            f"{first['supervised']:.3f}",
        ]

    lines = (line(name) for name in SEEDS if f"{name}/0" in rows)
    headings = ["", "actions", "codes, by seed", "determinism", "disentanglement", "informativeness"]
    return table([*headings, "on random steps", "state only / on random steps", "supervised IDM"], lines)


if __name__ == "__main__":
    main(
        "recovery",
        {f"{n}/{s}": partial(run, n, s) for n, seeds in SEEDS.items() for s in range(seeds)},
        report,
        reports_parts=True,
    )
