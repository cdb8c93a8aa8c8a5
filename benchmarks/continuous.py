"""Returns of `latent-actions train` on actions that are not Discrete, before fine-tuning, beside the baselines."""

import resource
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.continuous_tasks import TASKS, demonstrator, recordings
from benchmarks.harness import Row, main, pooled, table
from latent_actions import LAPO, Trajectories
from latent_actions.agents import evaluate, train
from latent_actions.agents.evaluation.returns import normalised
from latent_actions.spaces import action_spec

LABELS, EPISODES, SEEDS = 256, 20, range(3)
METHODS: dict[str, dict[str, Any]] = {
    "ours, 256 labels": {"labels": LABELS},
    "IDM, 256 labels": {"labels": LABELS, "method": "idm"},
    "cloning, 256 labels": {"labels": LABELS, "method": "bc"},
    "cloning, all labels": {"method": "bc-all"},
    "ours, own steps": {},
    "IDM, own steps": {"method": "idm"},
}
MAIN, OTHERS = list(TASKS)[:4], list(TASKS)[4:]
COSTS = ("cpu seconds", "gigabytes")


def seeds_of(task: str, method: str) -> range:
    if task == "CarRacing":  # Cloning all of its frames takes as long as ten runs on vectors.
        return range(method in ("ours, 256 labels", "cloning, 256 labels"))
    if task == "Reacher":
        return range("own steps" not in method)
    if task in OTHERS and "own steps" in method:
        return range(0)
    return range(1) if method == "IDM, own steps" else SEEDS


def bounds(task: str, device: str) -> Row:
    env = TASKS[task][0]
    return {
        "random": evaluate("random", env, EPISODES).mean,
        "demonstrator": evaluate(demonstrator(task), env, EPISODES).mean,
    }


def run(task: str, method: str, seed: int, device: str) -> Row:
    data, start = recordings(task), time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        out, options = Path(folder), {"finetune_steps": 0, "episodes": EPISODES, "acting": "greedy"} | METHODS[method]
        metrics = train(env=TASKS[task][0], data=data, seed=seed, out=out, device=device, **options).metrics
        row = {
            "return": metrics["returns"]["decoded"]["mean"],
            "cpu seconds": time.process_time() - start,
            "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        }
        if method.startswith("ours"):
            held_out = Trajectories.load(data).split(seed=seed)[1]
            inferred = LAPO.load(out, device=device).infer_actions(held_out)
            row |= {"fit": metrics["decoder"]["fit"]}
            row |= {"score": action_spec(held_out.action_space).score(inferred, held_out.actions)}
    return row


def report(rows: dict[str, Row]) -> str:
    def runs(task: str, method: str) -> list[Row]:
        return [rows[key] for seed in SEEDS if (key := f"{task}/{method}/{seed}") in rows]

    def scaled(task: str, method: str) -> float:
        ends, mean = rows[f"{task}/bounds"], np.mean([row["return"] for row in runs(task, method)])
        return normalised(mean, ends["random"], ends["demonstrator"])

    def cell(task: str, method: str) -> str:
        if not (returns := [row["return"] for row in runs(task, method)]):
            return "not run"
        spread = f" ({min(returns):.0f} to {max(returns):.0f})" * (len(returns) > 1)
        return pooled(runs(task, method), f"{np.mean(returns):.0f}{spread}, **{scaled(task, method):.2f}**")

    def overall(tasks: list[str], method: str) -> str:
        mean = np.mean([scaled(task, method) for task in tasks])
        return pooled((row for task in tasks for row in runs(task, method)), f"**{mean:.2f}**")

    def returns_of(tasks: list[str], with_mean: bool) -> str:
        lines = [[end, *(f"{rows[f'{task}/bounds'][end]:.0f}" for task in tasks)] for end in ("random", "demonstrator")]
        lines = [line + [""] * with_mean for line in lines]
        for method in (method for method in METHODS if any(runs(task, method) for task in tasks)):
            mean = [overall(tasks, method)] if with_mean else []
            lines.append([method, *(cell(task, method) for task in tasks), *mean])
        return table(["", *tasks, *["mean"] * with_mean], lines)

    def reading(title: str, method: str, value: Any) -> list[str]:
        by_task = (runs(task, method) for task in TASKS)
        return [
            title,
            *(pooled(found, f"{np.mean(list(map(value, found))):.3f}") if found else "" for found in by_task),
        ]

    labels, own = "ours, 256 labels", "ours, own steps"
    scores = [
        reading("256 labels: on the held-out recordings", labels, lambda row: row["score"]),
        reading("256 labels: the run's own estimate", labels, lambda row: row["fit"]["score"]),
        reading("256 labels: from the state alone", labels, lambda row: row["fit"]["state_only"]),
        reading("own steps: on the held-out recordings", own, lambda row: row["score"]),
        reading("own steps: the run's own estimate", own, lambda row: row["fit"]["score"]),
    ]
    costs = (
        [method, *(f"{max(row[cost] for task in MAIN for row in runs(task, method)):.3g}" for cost in COSTS)]
        for method in (labels, own)
    )
    tables = returns_of(MAIN, True), returns_of(OTHERS, False), table(["", *TASKS], scores)
    return "\n\n".join([*tables, table(["the most that a run took", *COSTS], costs)])


if __name__ == "__main__":
    jobs: dict[str, Any] = {f"{task}/bounds": partial(bounds, task) for task in TASKS}
    for seed in SEEDS:
        jobs |= {f"{t}/{m}/{seed}": partial(run, t, m, seed) for t in TASKS for m in METHODS if seed in seeds_of(t, m)}
    main("continuous", jobs, report)
