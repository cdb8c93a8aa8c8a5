"""Runs on other people's environments that have seen no action, which two benchmarks start from."""

from pathlib import Path
from typing import Any

from filelock import FileLock

from benchmarks import outside_tasks
from latent_actions.agents import train

CACHE = Path(__file__).parent / "cache" / "unlabelled"
"""Delete it after a change to training."""
EPSILON = 0.3


def settings(task: str, seed: int, device: str) -> dict[str, Any]:
    data = outside_tasks.recordings(task, EPSILON, seed)
    return {"data": data, "seed": seed, "restarts": 1, "device": device, "force": True}


def unlabelled_run(task: str, seed: int, device: str, until: str) -> Path:
    out = CACHE / f"{task.replace(' ', '-')}-{seed}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(out.with_suffix(".lock")):
        return train(out=out, until=until, **settings(task, seed, device)).path
