"""The claims of "On the Identifiability of Latent Action Policies", put to the test on PointMass.

Stage 1 has one restart. The claim about the number of labels is tested by the scoreboard's routes.
"""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from benchmarks import graded
from benchmarks.harness import Job, Row, main
from benchmarks.manual import table
from latent_actions import LAPO, Trajectories, diagnose
from latent_actions.envs import collect
from latent_actions.envs.point_mass import moves
from latent_actions.envs.scripted import point_mass_demonstrator
from latent_actions.envs.sensor import Sensor
from latent_actions.identifiability.scores import score

ENV, STEPS = "LatentActions/PointMass-v0", 30_000
APART = [(0, 1, 2), (3, 4)]
MODELS: dict[str, dict[str, Any]] = {"default": {}, "plain": {"dynamics": "free-form", "n_codes": 8}}
# Keys of `run`'s arguments; any other is a setting of LAPO.
CASES: dict[str, dict[str, Any]] = {
    "Figure 1: 3 and 4 hold": {},
    "Figure 1: 3 holds, 4 fails": {"env": {"islands": 2}, "territories": APART},
    "Figure 1: 3 fails, 4 holds": {"env": {"islands": 2}},
    "Figure 1: 3 and 4 fail": {"env": {"islands": 4}, "territories": APART},
    "discontinuous (1 fails)": {"env": {"transition": "discontinuous"}},
    "non-injective (2 fails)": {"env": {"transition": "non-injective"}},
    "Example 1: two islands, 5 codes": {"env": {"islands": 2}, "n_codes": 5},
    "Example 2: continuous latent as wide as x′": {"dynamics": "continuous", "latent_size": 12, "n_codes": 16},
    **{f"β {beta}": {"beta": beta} for beta in (0.1, 1.0)},
    "sensor noise 0.03": {"env": {"noise": 0.03}},
}
ENCODERS: dict[str, dict[str, Any]] = {
    "quantised, one codebook of 8": {"dynamics": "vq", "codebooks": 1, "n_codes": 8},
    "entropy-regularised, plain, 8 codes": MODELS["plain"],
    "entropy-regularised, default": {},
}
JUMP_SEEDS, GRADED_SEEDS = range(3), range(5)
GRADED = [(system, demonstrator) for system in graded.SYSTEMS for demonstrator in graded.DEMONSTRATORS]
GRADED_SCORES = ("informativeness", "disentanglement")


def run(device: str, env: dict[str, Any] | None = None, territories: Any = None, **settings: Any) -> Row:
    policy = point_mass_demonstrator((env or {}).get("transition", "smooth"), territories)
    data = collect(ENV, STEPS, policy=policy, epsilon=0.3, env_kwargs=env)
    diagnosis = diagnose(LAPO(device=device, restarts=1, **settings).learn_actions(data.without_actions()), data)
    assert diagnosis.comparison is not None
    warnings = [finding.name for finding in diagnosis.warnings]
    return asdict(diagnosis.comparison.scores) | {"state_only": diagnosis.comparison.state_only, "warnings": warnings}


def jumps(encoder: str, seed: int, device: str) -> Row:
    """Walk straight between two typical hidden states, applying one action all along, and count changes of code."""
    model = LAPO(seed=seed, device=device, restarts=1, **ENCODERS[encoder])
    model.learn_actions(collect(ENV, STEPS, epsilon=0.3, seed=seed), hold_out=False)
    rng, paths, points = np.random.default_rng(0), 200, 50
    hidden = np.linspace(*rng.normal(size=(2, paths, 4)), points, axis=1).reshape(-1, 4)
    actions = (np.arange(paths) % 5).repeat(points)
    following = hidden.copy()
    following[:, :2] += moves(hidden[:, :2], "smooth")[np.arange(len(hidden)), actions]
    sensor = Sensor(4, 12, seed=0)
    codes = model.label(Trajectories.from_episodes(np.stack([sensor(hidden), sensor(following)], 1)))
    return {"jumps_per_path": float((np.diff(codes.reshape(paths, points)) != 0).sum(1).mean())}


def with_grades(system: str, demonstrator: str, device: str) -> Row:
    """With every default. Each seed has a recording of its own."""
    found = []
    for seed in GRADED_SEEDS:
        data = graded.recording(system, demonstrator, seed, STEPS)
        codes = LAPO(seed=seed, device=device).learn_actions(data.without_actions()).label(data)
        found.append(score(codes, np.ones(len(codes)), data.actions, None))
    return {name: [getattr(scores, name) for scores in found] for name in GRADED_SCORES}


def tables(rows: dict[str, Row]) -> dict[str, str]:
    def scores(row: Row | None) -> str:
        if row is None:
            return "–"
        three = " / ".join(f"{row[key]:.2f}" for key in ("determinism", "disentanglement", "informativeness"))
        return f"{three}, {row['codes_in_use']}" + (" ⚠" if row["warnings"] else "")

    def line(case: str) -> list[str]:
        default, plain = (rows.get(f"{case}/{model}") for model in MODELS)
        assert plain is not None
        return [case, scores(default), scores(plain), f"{plain['state_only']:.2f}"]

    by_encoder = (
        [name, ", ".join(f"{rows[f'jumps/{name}/{seed}']['jumps_per_path']:.2f}" for seed in JUMP_SEEDS)]
        for name in ENCODERS
    )
    worst = (
        [*case, *(f"{min(rows['/'.join(['graded', *case])][name]):.3f}" for name in GRADED_SCORES)] for case in GRADED
    )
    return {
        "graded": table(["system", "demonstrator", *GRADED_SCORES], worst),
        "assumptions": table(["", *MODELS, "state only"], map(line, CASES)),
        "jumps": table(["inverse dynamics model", "changes of code along a path, by seed"], by_encoder),
    }


if __name__ == "__main__":
    jobs: dict[str, Job] = {
        f"{case}/{model}": partial(run, **MODELS[model] | CASES[case])
        for model in MODELS
        for case in CASES
        if model == "plain" or "dynamics" not in CASES[case]
    }
    jobs |= {f"jumps/{name}/{seed}": partial(jumps, name, seed) for name in ENCODERS for seed in JUMP_SEEDS}
    jobs |= {"/".join(["graded", *case]): partial(with_grades, *case) for case in GRADED}
    main("identifiability", jobs, tables)
