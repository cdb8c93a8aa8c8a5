"""Returns all through fine-tuning with each algorithm, from `train`'s agent with 256 labels, and SAC's from scratch."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from filelock import FileLock
from stable_baselines3 import SAC

from benchmarks import continuous_tasks
from benchmarks.continuous import EPISODES, LABELS, MAIN, SEEDS
from benchmarks.end_to_end import FLAWS
from benchmarks.harness import Row, main, table
from latent_actions.agents import evaluate, train
from latent_actions.agents.actors import actor_of
from latent_actions.agents.evaluation.returns import normalised
from latent_actions.agents.runs.finetuning import COPIES, finetune
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.agents.sb3.algorithms import ALGORITHMS
from latent_actions.agents.sb3.checkpoints import read_agent
from latent_actions.agents.wrappers.adapters import training_env
from latent_actions.envs import collect
from latent_actions.envs.demonstrators import Demonstrator

CACHE = Path(__file__).parent / "cache" / "finetuning"
FLAWED = "CartPole, leaning"
ENVS = {task: continuous_tasks.TASKS[task][0] for task in MAIN} | {FLAWED: "benchmarks.finetuning:Unmasked"}
OTHERS = {"Hopper": ("td3", "tqc", "ppo", "a2c"), FLAWED: ("dqn", "qrdqn", "maskable-ppo", "ppo", "a2c")}
CHECKPOINTS = (6144, 8192, 12_288, 16_384, 20_480, 26_624, 32_768, 40_960, RunSettings.finetune_steps)
GOAL = 0.9
# The steps between evaluations, and the most steps.
SCRATCH = {"LunarLanderContinuous": (2500, 100_000), "Pendulum": (250, 20_000)}
SCRATCH_SETTINGS: dict[str, Any] = {"learning_rate": 1e-3, "n_steps": 3, "tau": 0.02, "learning_starts": 500}


class Unmasked(gym.Wrapper):
    """CartPole, with the method that MaskablePPO calls."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(gym.make(FLAWS[FLAWED][0], **settings))

    def action_masks(self) -> np.ndarray:
        return np.ones(2, bool)


def _bounds(task: str, seed: int) -> Row:
    shown = Demonstrator(FLAWS[task][1]) if task == FLAWED else continuous_tasks.demonstrator(task)
    return {name: _played(player, task, seed) for name, player in (("random", "random"), ("demonstrator", shown))}


def _played(player: Any, task: str, seed: int) -> float:
    return evaluate(player, ENVS[task], EPISODES, deterministic=True, seed=seed).mean


def _decoded(task: str, seed: int, device: str) -> Path:
    """The algorithms share one run, which is made again if the product's settings have changed."""
    out, data = CACHE / f"{task}-{seed}", CACHE / f"{task}-{seed}-data"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{out}.lock"):
        if task != FLAWED:
            data = continuous_tasks.recordings(task)
        elif not data.exists():
            collect(ENVS[task], 30_000, policy=Demonstrator(FLAWS[task][1]), seed=seed).save(data)
        options: dict[str, Any] = {"labels": LABELS, "finetune_steps": 0, "episodes": 2, "force": True}
        train(env=ENVS[task], data=data, seed=seed, out=out, device=device, **options)
    return out


def run(task: str, algorithm: str, seed: int, device: str) -> Row:
    """Fine-tune as `train` does, stopping to evaluate."""
    decoded = _decoded(task, seed, device)
    with closing(training_env(actor_of(decoded), ENVS[task], {}, COPIES)) as copies:
        agent = read_agent(decoded / "decoded", copies, algorithm, device=device, seed=seed)
        curve = []
        for steps in (0, *CHECKPOINTS):
            finetune(agent, steps, None, progress=False)
            curve.append([agent.num_timesteps, _played(agent, task, seed)])
    return _bounds(task, seed) | {"curve": curve}


def from_scratch(task: str, seed: int, device: str) -> Row:
    """Stable-Baselines3's own SAC, with an update for every step, until it first reaches the goal."""
    (every, most), row = SCRATCH[task], _bounds(task, seed) | {"curve": []}
    options = SCRATCH_SETTINGS | {"policy_kwargs": {"net_arch": [128, 128], "optimizer_kwargs": {"fused": True}}}
    agent = SAC("MlpPolicy", ENVS[task], seed=seed, device=device, **options)
    for steps in range(every, most + 1, every):
        agent.learn(every, reset_num_timesteps=False)
        row["curve"].append([steps, _played(agent, task, seed)])
        if _scores(row)[-1] >= GOAL:
            break
    return row


def _scores(row: Row) -> list[float]:
    return [normalised(mean, row["random"], row["demonstrator"]) for _, mean in row["curve"]]


def _steps_to_goal(row: Row | None) -> str:
    if row is None:
        return "not run"
    reached = (steps for (steps, _), score in zip(row["curve"], _scores(row), strict=True) if score >= GOAL)
    return next((f"{steps:,}" for steps in reached), f"over {row['curve'][-1][0]:,}")


def report(rows: dict[str, Row]) -> str:
    def course(row: Row) -> list[str]:
        start, *later = _scores(row)
        return [f"{start:.2f}", f"{min(later) - start:+.3f}", f"{later[-1] - start:+.3f}", f"**{later[-1]:.2f}**"]

    columns = ["start", "lowest point", "end", "final return"]
    sac = (
        [task, seed, *course(row), _steps_to_goal(row), _steps_to_goal(rows.get(f"{task}/scratch/{seed}"))]
        for task in MAIN
        for seed in SEEDS
        if (row := rows.get(f"{task}/sac/{seed}"))
    )
    others = (
        [task, ALGORITHMS[name].title, *course(row)]
        for task, names in OTHERS.items()
        for name in names
        if (row := rows.get(f"{task}/{name}/0"))
    )
    first = table(["SAC", "seed", *columns, f"steps to {GOAL}", "from scratch"], sac)
    return "\n\n".join([first, table(["", "algorithm", *columns], others)])


if __name__ == "__main__":
    jobs = {f"{t}/{name}/0": partial(run, t, name, 0) for t, names in OTHERS.items() for name in names}
    for seed in SEEDS:
        jobs |= {f"{task}/sac/{seed}": partial(run, task, "sac", seed) for task in MAIN}
        jobs |= {f"{task}/scratch/{seed}": partial(from_scratch, task, seed) for task in SCRATCH}
    main("finetuning", jobs, report, reports_parts=True)
