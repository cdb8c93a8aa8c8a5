"""How often does `diagnose`, without labels, warn on broken runs and on sound ones?

Choose thresholds on the "tuning" runs only. The "test" runs share no setting with those.
"""

from dataclasses import asdict
from functools import partial
from typing import Any

from benchmarks.harness import Row, main, pooled, table
from benchmarks.scoring import ceilings, scores_of
from benchmarks.systems import SYSTEMS
from latent_actions import LAPO, Trajectories, diagnose
from latent_actions.envs import collect
from latent_actions.identifiability.checks import Measurements
from latent_actions.identifiability.diagnosis import Diagnosis

IDS = {"PointMass": "LatentActions/PointMass-v0", "Forage": "LatentActions/Forage-v0"}
PLAIN, VQ, CONTINUOUS = {"dynamics": "free-form"}, {"latent": "vq"}, {"latent": "continuous"}
# The system, epsilon, the system's settings, and LAPO's.
Case = tuple[str, float, dict[str, Any], dict[str, Any]]
TUNING: list[Case] = [
    *((system, 0.3, {}, {}) for system in ("PointMass", "MountainCar-v0", "Acrobot-v1", "CartPole, cluttered")),
    ("Pendulum, 5 torques", 0.3, {}, {}),
    ("MountainCar-v0", 0.1, {}, {}),
    ("PointMass", 0.3, {"noise": 0.003}, {}),
    ("PointMass", 0.3, {"noise": 0.05}, {}),
    ("PointMass", 0.3, {"slip": 0.6}, {}),
    ("PointMass", 0.0, {}, {}),
    ("MountainCar-v0", 0.0, {}, {}),
    ("PointMass", 0.3, {}, {"n_codes": 3}),
    ("Pendulum, 5 torques", 0.3, {}, {"n_codes": 2}),
    *((system, 0.3, {}, kind) for system in ("PointMass", "MountainCar-v0") for kind in (PLAIN, VQ, CONTINUOUS)),
    ("Acrobot-v1", 0.3, {}, PLAIN | {"n_codes": 3}),
    ("Pendulum, 5 torques", 0.3, {}, PLAIN | {"n_codes": 6}),
    ("CartPole-v1", 0.3, {}, PLAIN | {"n_codes": 2}),
]
_TEST_SYSTEMS = ("CartPole-v1", "MountainCar-v0", "Acrobot-v1", "Pendulum, 9 torques", "MountainCar, 7 forces")
TEST: list[Case] = [
    *((system, epsilon, {}, {}) for system in (*_TEST_SYSTEMS, "Rover, 9 actions") for epsilon in (0.2, 0.5, 0.9)),
    *(("PointMass", e, {"sensor_seed": 1 + n, "observation_size": 8 + 4 * n}, {}) for n, e in enumerate((0.2, 0.5, 1))),
    *(("PointMass", 0.4, {"sensor_seed": 4, "noise": noise}, {}) for noise in (0.005, 0.03, 0.1)),
    *(("PointMass", 0.4, {"sensor_seed": 5, "slip": slip}, {}) for slip in (0.1, 0.4, 1.0)),
    *((system, epsilon, {}, {}) for system in ("Acrobot-v1", "Pendulum, 9 torques") for epsilon in (0.0, 0.01)),
    *((system, 0.4, {}, {"n_codes": 4}) for system in ("Pendulum, 9 torques", "Rover, 9 actions")),
    *((system, 0.4, {}, PLAIN | {"n_codes": n}) for system in _TEST_SYSTEMS for n in (4, 10)),
    *(
        (system, 0.5, {}, kind)
        for system in ("CartPole-v1", "Acrobot-v1", "Rover, 9 actions")
        for kind in (VQ, CONTINUOUS)
    ),
    ("LunarLander", 0.4, {}, {}),
    ("Forage", 0.4, {"distractors": 2}, {"action_steps": 150}),
    ("Forage", 0.4, {}, PLAIN | {"n_codes": 6, "action_steps": 200}),
]
CASES = {"tuning": TUNING, "test": TEST}
STEPS, SHORT = 15_000, {"restarts": 1, "action_steps": 1600}


def record(case: Case, steps: int, seed: int) -> Trajectories:
    system, epsilon, settings, _ = case
    if system in SYSTEMS:
        env, policy = SYSTEMS[system]()
        return collect(env, steps, policy=policy, epsilon=epsilon, seed=seed)
    return collect(IDS.get(system, system), steps, epsilon=epsilon, env_kwargs=settings, seed=seed)


def run(case: Case, seed: int, device: str) -> Row:
    data, test = record(case, STEPS, seed), record(case, 3000, 1000 + seed)
    model = LAPO(seed=seed, device=device, **SHORT | case[3]).learn_actions(data.split(seed=seed)[0], hold_out=False)
    return {
        "case": " ".join(str(part) for part in case if part != {}),
        "measurements": asdict(diagnose(model, data.without_actions()).measurements),
        **asdict(scores_of(model, test)),
        **ceilings(data, test, device, steps=600 if case[0] == "Forage" else 1500),
    }


def kind_of(row: Row) -> str:
    if row["informativeness"] < (row["state_only"] + row["supervised"]) / 2 or row["disentanglement"] < 0.8:
        return "broken"
    return "sound" if min(row["informativeness"], row["disentanglement"]) > 0.95 else "in between"


def warnings_of(row: Row) -> list[str]:
    return [finding.name for finding in Diagnosis(Measurements(**row["measurements"])).warnings]


def report(rows: dict[str, Row]) -> str:
    def rate(runs: list[Row], kind: str) -> str:
        warned = [bool(warnings_of(row)) for row in runs if kind_of(row) == kind]
        return pooled(runs, f"{sum(warned)} of {len(warned)}")

    groups: dict[str, list[Row]] = {}
    for key, row in rows.items():
        seen = "images" if row["case"].startswith("Forage") else "vectors"
        groups.setdefault(f"{key.partition('/')[0]}, {seen}", []).append(row)
    kinds = ("broken", "in between", "sound")
    wrong = [
        f"- {key}, {row['case']}: {kind_of(row)}, warnings {warnings_of(row)}"
        for key, row in rows.items()
        if kind_of(row) == ("sound" if warnings_of(row) else "broken")
    ]
    lines = ([name, *(rate(runs, kind) for kind in kinds)] for name, runs in groups.items())
    return "\n".join([table(["warned on", *kinds], lines), "", *wrong])


if __name__ == "__main__":
    jobs = {f"{p}/{n:02d}": partial(run, case, n) for p, cases in CASES.items() for n, case in enumerate(cases)}
    main("diagnosis", jobs, report)
