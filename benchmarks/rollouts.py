"""How far the learned model's rollouts hold, beside repeating the last real frame."""

from functools import partial

import numpy as np

from benchmarks import outside_tasks
from benchmarks.harness import Row, main, table
from benchmarks.unlabelled_runs import EPSILON, unlabelled_run
from latent_actions import LAPO, Trajectories
from latent_actions.data.windows import Windows

TASKS = ("MountainCar", "Acrobot", "LunarLander", "Pong")
HORIZONS, STARTS = (1, 2, 4, 8, 16), 128


def run(task: str, device: str) -> Row:
    """Mean squared errors at each horizon. A vector's entries are in units of their deviation."""
    model = LAPO.load(unlabelled_run(task, 0, device, "actions"), device=device)
    test = Trajectories.load(outside_tasks.test_recordings(task, EPSILON)).without_actions()
    steps, rng = np.arange(max(HORIZONS)), np.random.default_rng(0)
    windows = Windows(test, history=2, future=len(steps))
    rows = rng.choice(windows.complete, STARTS, replace=False)
    past, real = windows.past(rows), windows.around(rows, steps + 1).astype(np.float32)
    codes = model.label(test)[rows[:, None] + steps]
    unit = 255 if test.preprocessing.image_size else real.std((0, 1)) + 1e-8

    def errors(predicted: np.ndarray) -> list[float]:
        squares = np.square((predicted - real) / unit).reshape(STARTS, len(steps), -1).mean((0, 2))
        return [float(squares[horizon - 1]) for horizon in HORIZONS]

    return {
        "repeated": errors(past[:, -1:]),
        "own codes": errors(model.imagine(past, codes)),
        "other codes": errors(model.imagine(past, rng.permutation(codes))),
    }


def report(rows: dict[str, Row]) -> str:
    lines = (
        [task, *(f"{own / same:.3f} ({other / same:.3f})" for same, own, other in zip(*errors, strict=True))]
        for task, row in rows.items()
        for errors in [(row["repeated"], row["own codes"], row["other codes"])]
    )
    return table(["", *(f"{horizon} step{'s' * (horizon > 1)}" for horizon in HORIZONS)], lines)


if __name__ == "__main__":
    main("rollouts", {task: partial(run, task) for task in TASKS}, report, reports_parts=True)
