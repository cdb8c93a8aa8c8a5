"""64 labels on the transitions that `label --suggest` picks, against 64 and 256 on random ones."""

import shutil
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks import outside_tasks
from benchmarks.harness import Row, main, pooled, table
from benchmarks.unlabelled_runs import EPSILON, settings, unlabelled_run
from latent_actions import LAPO, Trajectories
from latent_actions.agents import evaluate, load_agent, train
from latent_actions.agents.evaluation.returns import normalised
from latent_actions.data.label_files import places_of
from latent_actions.storage.tables import write_rows

TASKS, SEEDS = ("MountainCar", "Acrobot", "LunarLander", "FrozenLake"), (0, 1, 2)
FEW, MANY = 64, 256
ARMS = (f"{FEW} suggested", f"{FEW} random", f"{MANY} random")


def run(task: str, seed: int, device: str) -> Row:
    """Every arm goes on from the same unlabelled run. The recorded actions answer the suggestions."""
    start, shared = unlabelled_run(task, seed, device, "policy"), settings(task, seed, device)
    data, test = Trajectories.load(shared["data"]), Trajectories.load(outside_tasks.test_recordings(task, EPSILON))
    about = outside_tasks.TASKS[task]

    def played(player: Any) -> float:
        return evaluate(player, str(about.env), about.episodes, seed=seed).mean

    row: Row = {"random": played("random"), "demonstrator": played(outside_tasks.demonstrator(task))}
    rows = LAPO.load(start, device=device).suggest(data.without_actions(), FEW)
    with tempfile.TemporaryDirectory() as scratch:
        answers = ([*place, action] for place, action in zip(places_of(data, rows), data.actions[rows], strict=True))
        write_rows(labels := Path(scratch, "labels.csv"), [["episode", "step", "action"], *answers])
        for arm, source in zip(ARMS, ({"labelled": labels}, {"labels": FEW}, {"labels": MANY}), strict=True):
            out = train(out=shutil.copytree(start, Path(scratch, arm)), **shared, **source).path
            read = LAPO.load(out, device=device).infer_actions(test.without_actions())
            row[arm] = {"accuracy": float((read == test.actions).mean()), "return": played(load_agent(out))}
    return row


def report(rows: dict[str, Row]) -> str:
    def scores(row: Row, arm: str) -> tuple[float, float]:
        return normalised(row[arm]["return"], row["random"], row["demonstrator"]), row[arm]["accuracy"]

    def averaged(pairs: list[tuple[float, float]]) -> tuple[float, float]:
        return mean(pair[0] for pair in pairs), mean(pair[1] for pair in pairs)

    seeds = {
        task: found for task in TASKS if (found := [row for job, row in rows.items() if job.startswith(f"{task}/")])
    }
    means = {task: [averaged([scores(row, arm) for row in found]) for arm in ARMS] for task, found in seeds.items()}
    means["mean"] = [averaged(list(column)) for column in zip(*means.values(), strict=True)]
    lines = (
        [task, len(seeds.get(task, ())) or ""]
        + [pooled(seeds.get(task, rows.values()), f"**{score:.2f}** ({accuracy:.3f})") for score, accuracy in cells]
        for task, cells in means.items()
    )
    return table(["", "seeds", *ARMS], lines)


if __name__ == "__main__":
    jobs = {f"{task}/{seed}": partial(run, task, seed) for seed in SEEDS for task in TASKS}
    main("suggestions", jobs, report, reports_parts=True)
