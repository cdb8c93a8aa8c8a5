"""Processor time and private memory at two sizes of dataset, from recording to stage 2.

Each task runs in a new process for each size. The two take turns, so that a change in the machine's load falls on
both alike. Private memory is RssAnon, which leaves out mapped files. It needs Linux, and 27 GB in TMPDIR.
"""

import json
import shutil
import signal
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks.harness import Row, main, table
from benchmarks.turns import Program, in_turns
from latent_actions import LAPO, Trajectories
from latent_actions.envs.procgen.games import id_of
from latent_actions.lapo.demonstrations import one_of
from latent_actions.lapo.dynamics.sprite.model import TrackedDemonstrations
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, states_of
from latent_actions.runtime.memory import keep_freed_memory
from latent_actions.scripts import collect, convert

SIZES = (100_000, 1_000_000)
GAME, CHUNK_EPISODES = "bigfish", 40
ACTION_STEPS, POLICY_STEPS = 40, 200
"""Stage 1's phases take 12 times `ACTION_STEPS` or more in all."""
TURN_SECONDS = 0.25


def recording(folder: Path, device: str) -> float:
    frames = int(folder.name)
    return _seconds(collect.Command(env=id_of(GAME), steps=frames, epsilon=1, out=folder / "recorded").run) / frames


def conversion(folder: Path, device: str) -> float:
    return _seconds(convert.Command(source=folder / "chunks", out=folder / "data").run) / int(folder.name)


def stage_1(folder: Path, device: str) -> dict[str, float]:
    model = LAPO(device=device, restarts=1, action_steps=ACTION_STEPS, policy_steps=POLICY_STEPS)
    steps = _step_seconds(partial(model.learn_actions, Trajectories.load(folder / "data"), hold_out=False))
    model.save(folder / "model")
    return steps


def labelling(folder: Path, device: str) -> float:
    """The first half of `learn_policy`."""
    model, start, data = _shared_model(folder, device), time.process_time(), Trajectories.load(folder / "data")
    shown = model.require_dynamics("labelling").latent_demonstrations(
        data, states_of(data, model.settings, model.device)
    )
    seconds = time.process_time() - start
    torch.save((shown.actions, shown.positions), folder / "labels.pt")
    return seconds / int(folder.name)


def stage_2(folder: Path, device: str) -> dict[str, float]:
    """The second half."""
    model, data = _shared_model(folder, device), Trajectories.load(folder / "data")
    states, (codes, positions) = (
        states_of(data, model.settings, model.device),
        torch.load(folder / "labels.pt", weights_only=True),
    )
    shown = TrackedDemonstrations(states, states.rows, codes, one_of(model.settings.n_codes), positions)
    return _step_seconds(partial(behaviour_cloning, model.trainer, "policy", shown, model.settings, model.dynamics))


TASKS = {
    "recording": (recording, "frame"),
    "conversion": (conversion, "frame"),
    "stage 1": (stage_1, "step"),
    "labelling": (labelling, "frame"),
    "stage 2": (stage_2, "step"),
}


def run(device: str) -> Row:
    row = {}
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, str(size)) for size in SIZES]
        for task in TASKS:
            row[task] = _in_turns(task, folders, device)
            for folder in folders:
                if task == "recording":
                    _write_chunks(Trajectories.load(folder / "recorded"), folder / "chunks")
                    shutil.rmtree(folder / "recorded")
                elif task == "conversion":  # They would crowd the dataset out of the system's cache.
                    shutil.rmtree(folder / "chunks")
    return row | {"frames": SIZES}


def perform(task: str, folder: str, device: str) -> None:
    """What a task's process runs. It stops itself once its imports are done, and waits for its turn."""
    torch.set_num_threads(1)
    keep_freed_memory()
    signal.raise_signal(signal.SIGSTOP)
    Path(folder, "seconds.json").write_text(json.dumps(TASKS[task][0](Path(folder), device)))


def _in_turns(task: str, folders: list[Path], device: str) -> Row:
    """For each size, the seconds for a frame or a step, and the most private bytes."""
    program = "import sys; from benchmarks.scale import perform; perform(*sys.argv[1:])"
    per_frame, programs = TASKS[task][1] == "frame", []
    for folder, size in zip(folders, SIZES, strict=True):
        folder.mkdir(exist_ok=True)
        turn = TURN_SECONDS * (size / SIZES[0] if per_frame else 1)
        programs.append(Program(["-c", program, task, str(folder), device], turn))
    peaks = in_turns(programs)
    found = [json.loads((folder / "seconds.json").read_text()) for folder in folders]
    if not per_frame:  # Stage 1 has one more phase where it finds a second thing that may be the player.
        shared = set.intersection(*map(set, found))
        found = [float(np.mean([phases[key] for key in shared])) for phases in found]
    return {"seconds": found, "private_bytes": peaks}


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _step_seconds(work: Callable[[], object]) -> dict[str, float]:
    """The mean time from one gradient step to the next, by the number of weights that a phase trains."""
    moments: dict[Any, list[float]] = defaultdict(list)
    with register_optimizer_step_post_hook(lambda optimizer, *_: moments[optimizer].append(time.process_time())):
        work()
    steps = defaultdict(list)
    for optimizer, times in moments.items():
        weights = sum(weight.numel() for group in optimizer.param_groups for weight in group["params"])
        steps[str(weights)] += [after - before for before, after in pairwise(times)]
    return {key: float(np.mean(seconds)) for key, seconds in steps.items()}


def _shared_model(folder: Path, device: str) -> LAPO:
    """What stage 1 found decides what a frame costs, so both sizes go on with the same model."""
    return LAPO.load(folder.with_name(str(SIZES[0])) / "model", device=device)


def _write_chunks(data: Trajectories, folder: Path) -> None:
    folder.mkdir()
    for start in range(0, len(data.episodes), CHUNK_EPISODES):
        episodes = data.episodes[start : start + CHUNK_EPISODES]
        np.savez(
            folder / f"{start}.npz",
            observations=np.concatenate([episode.observations for episode in episodes]),
            episode_starts=np.concatenate([np.arange(len(episode) + 1) == 0 for episode in episodes]),
        )


def report(rows: dict[str, Row]) -> str:
    row = rows[GAME]
    lines = (
        [
            f"{task}, a {unit}",
            *(f"{1000 * seconds:.3g}" for seconds in row[task]["seconds"]),
            f"{row[task]['seconds'][1] / row[task]['seconds'][0]:.2f}",
            *(f"{size / 1e9:.2f}" for size in row[task]["private_bytes"]),
        ]
        for task, (_, unit) in TASKS.items()
    )
    times, memories = ([f"{unit} at {size:,.0f}" for size in row["frames"]] for unit in ("ms", "private GB"))
    return table(["", *times, "ratio", *memories], lines)


if __name__ == "__main__":
    main("scale", {GAME: run}, report)
