"""The claims of "On the Identifiability of Latent Action Policies", put to the test on PointMass.

One seed, and one restart of stage 1 except for the returns.
"""

from dataclasses import asdict
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.harness import Job, Row, main, table
from benchmarks.scoring import baseline, ceilings, scores_of
from latent_actions import LAPO, Trajectories, diagnose
from latent_actions.agents import evaluate
from latent_actions.agents.evaluation.returns import normalised
from latent_actions.envs import collect
from latent_actions.envs.point_mass import moves
from latent_actions.envs.scripted import point_mass_demonstrator
from latent_actions.envs.sensor import Sensor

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
    "Example 2: continuous latent as wide as x′": {"latent": "continuous", "latent_size": 12, "n_codes": 16},
    "Example 3: epsilon 0": {"epsilon": 0.0},
    **{f"epsilon {epsilon}": {"epsilon": epsilon} for epsilon in (0.02, 0.1, 1.0)},
    **{f"β {beta}": {"beta": beta} for beta in (0.0, 0.1, 1.0)},
    **{f"{n} codes": {"n_codes": n} for n in (3, 5, 32)},
    **{f"sensor noise {noise}": {"env": {"noise": noise}} for noise in (0.01, 0.03)},
}
ENCODERS: dict[str, dict[str, Any]] = {
    "quantised, one codebook of 8": {"latent": "vq", "codebooks": 1, "n_codes": 8},
    "entropy-regularised, plain, 8 codes": MODELS["plain"],
    "entropy-regularised, default": {},
}
JUMP_SEEDS = range(3)
LABELS = (4, 16, 64, 256, 1024, 4096)
HEADS: dict[str, dict[str, Any]] = {
    "σ(â)": {},
    "σ(x, â)": {"head": "state"},
    "σ(â), then fine-tuning the policy": {"finetune_policy": True},
}
BASELINES = {"cloning": "behaviour cloning", "IDM, then cloning": "IDM, then behaviour cloning"}
"""Their names in the results, and their titles."""


def run(
    device: str, env: dict[str, Any] | None = None, territories: Any = None, epsilon: float = 0.3, **settings: Any
) -> Row:
    policy = point_mass_demonstrator((env or {}).get("transition", "smooth"), territories)
    record = partial(collect, ENV, policy=policy, epsilon=epsilon, env_kwargs=env)
    data, test = record(STEPS, seed=0), record(6000, seed=1000)
    model = LAPO(device=device, restarts=1, **settings).learn_actions(data.split()[0], hold_out=False)
    measurements = asdict(diagnose(model, data.without_actions()).measurements)
    beside = ceilings(data, test, device, 1000) if "dynamics" in settings else {}  # Once for each dataset.
    return {"measurements": measurements, **asdict(scores_of(model, test)), **beside}


def jumps(encoder: str, seed: int, device: str) -> Row:
    """Walk straight between two typical hidden states, applying one action all along, and count changes of code."""
    model = LAPO(seed=seed, device=device, restarts=1, **ENCODERS[encoder])
    model.learn_actions(collect(ENV, STEPS, seed=seed), hold_out=False)
    rng, paths, points = np.random.default_rng(0), 200, 50
    hidden = np.linspace(*rng.normal(size=(2, paths, 4)), points, axis=1).reshape(-1, 4)
    actions = (np.arange(paths) % 5).repeat(points)
    following = hidden.copy()
    following[:, :2] += moves(hidden[:, :2], "smooth")[np.arange(len(hidden)), actions]
    sensor = Sensor(4, 12, seed=0)
    codes = model.label(Trajectories.from_episodes(np.stack([sensor(hidden), sensor(following)], 1)))
    return {"jumps_per_path": float((np.diff(codes.reshape(paths, points)) != 0).sum(1).mean())}


def returns(method: str, device: str) -> Row:
    data, space = collect(ENV, STEPS), gym.spaces.Discrete(5)
    low, high = (evaluate(agent, ENV).mean for agent in ("random", point_mass_demonstrator()))
    model = LAPO(device=device).learn(data, hold_out=False) if method == "LAPO" else None
    row: Row = {}
    for count in LABELS:
        labelled = data.keep_labels(count)
        for name in HEADS if model else [method]:
            agent: Any
            if model:
                agent = model.learn_decoder(labelled, action_space=space, **{"head": "code"} | HEADS[name])
            else:
                agent = baseline("bc" if method == "cloning" else "idm", LAPO(device=device), data, labelled)
            row.setdefault(name, []).append(normalised(evaluate(agent, ENV).mean, low, high))
    return row


def report(rows: dict[str, Row]) -> str:
    from benchmarks.diagnosis import warnings_of

    def scores(row: Row | None) -> str:
        if row is None:
            return "–"
        three = " / ".join(f"{row[key]:.2f}" for key in ("determinism", "disentanglement", "informativeness"))
        return f"{three}, {row['codes_in_use']}" + (" ⚠" if warnings_of(row) else "")

    def line(case: str) -> list[str]:
        default, plain = (rows.get(f"{case}/{model}") for model in MODELS)
        assert plain is not None
        return [case, scores(default), scores(plain), f"{plain['state_only']:.2f}"]

    by_encoder = (
        [name, ", ".join(f"{rows[f'jumps/{name}/{seed}']['jumps_per_path']:.2f}" for seed in JUMP_SEEDS)]
        for name in ENCODERS
    )
    curves = {name: rows["labels/LAPO"][name] for name in HEADS}
    curves |= {title: rows[f"labels/{name}"][name] for name, title in BASELINES.items()}
    return "\n\n".join(
        [
            table(["", *MODELS, "state only"], map(line, CASES)),
            table(["encoder", "changes of code along a path, by seed"], by_encoder),
            table(["labels", *map(str, LABELS)], ([name, *(f"{v:.2f}" for v in c)] for name, c in curves.items())),
        ]
    )


if __name__ == "__main__":
    jobs: dict[str, Job] = {f"labels/{method}": partial(returns, method) for method in ("LAPO", *BASELINES)}
    jobs |= {
        f"{case}/{model}": partial(run, **MODELS[model] | CASES[case])
        for model in MODELS
        for case in CASES
        if model == "plain" or "latent" not in CASES[case]
    }
    jobs |= {f"jumps/{name}/{seed}": partial(jumps, name, seed) for name in ENCODERS for seed in JUMP_SEEDS}
    main("paper", jobs, report)
