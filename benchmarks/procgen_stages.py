"""Stages 1 and 2 on the recordings that `train` would make of a Procgen game, cached with the time that they took."""

import fcntl
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.procgen_data import CACHE, EPSILON, cached
from latent_actions import LAPO, Trajectories
from latent_actions.agents.runs.inputs import IMAGE_STEPS

Seconds = dict[str, float]


def training_part(game: str, seed: int) -> tuple[Trajectories, Seconds]:
    """Every seed splits the same recordings."""
    recordings = partial(cached, game, f"training-{IMAGE_STEPS}", IMAGE_STEPS, EPSILON, {})
    seconds = once(CACHE / game / "recording", lambda _: recordings())
    return recordings().split(seed=seed)[0], {"recording": seconds}


def after_stage_1(game: str, seed: int, device: str) -> tuple[LAPO, Seconds]:
    (data, seconds), path = training_part(game, seed), CACHE / game / f"actions-{seed}"
    seconds["actions"] = once(
        path, lambda path: LAPO(seed=seed, device=device).learn_actions(data, hold_out=False).save(path)
    )
    return LAPO.load(path, device=device), seconds


def after_stage_2(game: str, seed: int, device: str) -> tuple[LAPO, Seconds]:
    (model, seconds), path = after_stage_1(game, seed, device), CACHE / game / f"policy-{seed}"
    seconds["policy"] = once(
        path, lambda path: model.learn_policy(training_part(game, seed)[0], hold_out=False).save(path)
    )
    return LAPO.load(path, device=device), seconds


def once(path: Path, make: Callable[[Path], object]) -> float:
    """The seconds of processor time that `make(path)` took, now or earlier."""
    receipt = path.with_suffix(".json")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another worker may be making it.
        if not receipt.exists():
            start = time.process_time()
            make(path)
            receipt.write_text(json.dumps(time.process_time() - start))
    return json.loads(receipt.read_text())
