"""Returns of `latent-actions train` with its default settings, beside the baselines, and all through fine-tuning."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import PPO

from benchmarks.harness import Row, main, pooled, table
from latent_actions.agents import evaluate, train
from latent_actions.agents.actors import actor_of
from latent_actions.agents.evaluation.returns import Evaluation, normalised
from latent_actions.agents.methods.exploration import DISCRETE_STEPS
from latent_actions.agents.runs.finetuning import COPIES, finetune
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.agents.sb3.checkpoints import read_agent
from latent_actions.agents.sb3.presets import ppo_options
from latent_actions.agents.wrappers.adapters import training_env
from latent_actions.envs import collect
from latent_actions.envs.demonstrators import Demonstrator, Infos
from latent_actions.envs.scripted import point_mass_demonstrator

POINT_MASS = "LatentActions/PointMass-v0"
# Environment, transitions, and LAPO's labels. Where it has none, the baselines get as many labels as it takes steps.
TASKS: dict[str, tuple[str, int, int | None]] = {
    "Forage": ("LatentActions/Forage-v0", 100_000, 32),
    "MountainCar": ("MountainCar-v0", 30_000, None),
    "CartPole": ("CartPole-v1", 30_000, None),
    "Acrobot": ("Acrobot-v1", 30_000, None),
    "PointMass": (POINT_MASS, 30_000, 32),
}
BASELINES: dict[str, str] = {
    "bc": "behaviour cloning, same labels",
    "idm": "IDM, same labels",
    "bc-all": "behaviour cloning, all labels",
    "ppo": "PPO from scratch",
}
METHODS, SEEDS = ("lapo", *BASELINES), range(3)
SCRATCH_STEPS = 100_000
CHECKPOINTS = range(14_336, RunSettings.finetune_steps, 6144)


def _veer(observations: Sequence[Any], infos: Infos) -> np.ndarray:
    """Heads 50° to the left of the goal, always."""
    cos, sin = np.cos(np.radians(50)), np.sin(np.radians(50))
    misled = []
    for info in infos:
        position, goal = np.split(info["hidden_state"], 2)
        aim = position + np.array([[cos, -sin], [sin, cos]]) @ (goal - position)
        misled.append({**info, "hidden_state": np.concatenate([position, aim])})
    return point_mass_demonstrator().preferences(observations, misled)


def _lean(observations: Sequence[Any], infos: Infos) -> np.ndarray:
    """Ignores the cart and balances the pole 3° off the vertical, so it runs off the track."""
    angle, spin = np.asarray(observations)[:, 2:].T
    return (15 * (angle - np.radians(3)) + 4 * spin)[:, None] * [-1, 1]


FLAWS = {"CartPole, leaning": ("CartPole-v1", _lean), "PointMass, veering": (POINT_MASS, _veer)}


def _curve(run: Path, env: str, seed: int, device: str) -> list[Row]:
    """Fine-tune as `train` does, stopping to evaluate."""
    curve, start = [], np.array(evaluate(actor_of(run).to(device), env, deterministic=True, seed=seed).returns)
    options = ppo_options(actor_of(run).config.network)
    with closing(training_env(actor_of(run), env, {}, COPIES)) as copies:
        agent = read_agent(run / "decoded", copies, device=device, seed=seed, **options)
        for steps in (*CHECKPOINTS, RunSettings.finetune_steps):
            finetune(agent, steps, None, progress=False)
            result = evaluate(agent, env, deterministic=True, seed=seed)
            gain = Evaluation(tuple(result.returns - start), result.lengths)
            curve.append({"steps": agent.num_timesteps, **result.summary(), "gain": gain.summary()})
    return curve


def run(task: str, method: str, seed: int, device: str) -> Row:
    env, steps, labels = TASKS[task]
    options: dict[str, Any] = {"finetune_steps": SCRATCH_STEPS if method == "ppo" else 0, "acting": "greedy"}
    if method in ("lapo", "bc", "idm"):
        options["labels"] = labels if method == "lapo" else labels or DISCRETE_STEPS
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        row = train(env=env, steps=steps, method=method, seed=seed, out=out, device=device, **options).metrics
        return row["returns"] | ({"curve": _curve(out, env, seed, device)} if method == "lapo" else {})


def run_flawed(name: str, seed: int, device: str) -> Row:
    env, flaw = FLAWS[name]
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "data"), Path(folder, "run")
        collect(env, 30_000, policy=Demonstrator(flaw), seed=seed).save(data)
        run = train(env=env, data=data, labels=32, finetune_steps=0, seed=seed, out=out, device=device)
        return run.metrics["returns"] | {
            "demonstrator": evaluate(Demonstrator(flaw), env, seed=seed).summary(),
            "curve": _curve(out, env, seed, device),
        }


def run_stock_ppo(seed: int, device: str) -> Row:
    """Stable-Baselines3's PPO and MlpPolicy as they come, on raw observations."""
    agent = PPO("MlpPolicy", "MountainCar-v0", seed=seed, device=device).learn(SCRATCH_STEPS)
    return evaluate(agent, "MountainCar-v0", seed=seed).summary()


def report(rows: dict[str, Row]) -> str:
    def scaled(row: Row, result: Row) -> float:
        return normalised(result["mean"], row["random"]["mean"], row["demonstrator"]["mean"])

    def runs(task: str, method: str) -> list[Row]:
        """Of the seeds on which every method has been run."""
        return [rows[f"{task}/{method}/{s}"] for s in SEEDS if all(f"{task}/{m}/{s}" in rows for m in METHODS)]

    def cell(task: str, method: str, name: str) -> str:
        own, lapo = runs(task, method), runs(task, "lapo")
        results = [row["curve"][-1] if name == "end" else row[name] for row in own]
        score = np.mean([scaled(row, result) for row, result in zip(lapo, results, strict=True)])
        means = [result["mean"] for result in results]
        spread = f" ({min(means):.4g} to {max(means):.4g})" * (len(means) > 1)
        return pooled(own, f"{np.mean(means):.4g}{spread}, **{score:.2f}**")

    tasks = [task for task in TASKS if runs(task, "lapo")]
    lines = [("random", "lapo", "random"), ("demonstrator", "lapo", "demonstrator")]
    lines += [("LAPO, decoded", "lapo", "decoded"), ("LAPO, fine-tuned", "lapo", "end")]
    lines += [(title, method, "fine-tuned" if method == "ppo" else "decoded") for method, title in BASELINES.items()]
    returns = table(["", *tasks], ([title, *(cell(task, *rest) for task in tasks)] for title, *rest in lines))

    def worst_fall(task: str) -> str:
        own = runs(task, "lapo")
        return pooled(own, f"{min(scaled(r, at) - scaled(r, r['decoded']) for r in own for at in r['curve']):+.3f}")

    def with_interval(result: Row) -> str:
        return f"{result['mean']:.2f} ± {result['interval'][1] - result['mean']:.2f}"

    falls = table(["", *tasks], [["lowest point, relative to the start", *map(worst_fall, tasks)]])
    flawed = table(
        ["", "seed", "flawed demonstrator", "decoded", "fine-tuned", "gain, episode by episode"],
        (
            [name, seed, *map(with_interval, (row["demonstrator"], row["decoded"], end, end["gain"]))]
            for name in FLAWS
            for seed in SEEDS
            if (row := rows.get(f"{name}/lapo/{seed}"))
            for end in row["curve"][-1:]
        ),
    )
    stock = rows.get("MountainCar/stock PPO/0", {}).get("mean", "not run")
    return "\n\n".join([returns, f"Stock PPO on MountainCar: {stock}.", falls, flawed])


if __name__ == "__main__":
    jobs = {f"{t}/{m}/{s}": partial(run, t, m, s) for s in SEEDS for m in METHODS for t in TASKS}
    jobs["MountainCar/stock PPO/0"] = partial(run_stock_ppo, 0)
    jobs |= {f"{name}/lapo/{s}": partial(run_flawed, name, s) for name in FLAWS for s in SEEDS}
    main("end_to_end", jobs, report, reports_parts=True)
