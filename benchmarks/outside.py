"""Reading actions and acting in other people's environments, with the defaults, beside the plain IDM and cloning.

Stage 1 is cached for each recording. Stage 2 is left out, as the default decoder can clone without it.
"""

import resource
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, main
from benchmarks.outside_tables import NOISY, report
from benchmarks.outside_tasks import TASKS, demonstrator, recordings, test_recordings
from benchmarks.procgen_stages import once
from latent_actions import LAPO, Trajectories, diagnose
from latent_actions.agents import evaluate
from latent_actions.agents.methods import METHODS
from latent_actions.agents.methods.base import Method
from latent_actions.agents.methods.grounding import grounding_env
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.identifiability.measuring import contest_fit
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.labelling.views import Views
from latent_actions.lapo.policies.inverse import fit_inverse, inverse_outputs

FEW, LABELS = 32, 256
DETERMINISTIC_ONLY, LANDER_SEEDS = ("MountainCar", "Acrobot"), (1, 2)


class Recording:
    """One task's recordings at one level of noise, split as `train` splits them."""

    def __init__(self, task: str, epsilon: float, seed: int, device: str) -> None:
        self.task, self.path, self.device = TASKS[task], recordings(task, epsilon, seed), device
        self.data, self.test = Trajectories.load(self.path), Trajectories.load(test_recordings(task, epsilon))
        self.training, self.held_out = self.data.split()

    def stage_1(self) -> tuple[LAPO, float]:
        def learn(path: Path) -> None:
            LAPO(device=self.device).learn_actions(self.training, hold_out=False).save(path)

        path = self.path.with_name(f"model-{self.path.name.replace('.', '')}")
        seconds = once(path, learn)
        return LAPO.load(path, device=self.device), seconds

    def labels(self, count: int | None, model: LAPO) -> Labels:
        return Labels.of(self.training.keep_labels(count) if count else self.training, None, model.device)

    def method(self, name: str, model: LAPO, labelled: Trajectories | None) -> Method:
        make_env = partial(grounding_env, self.data.preprocessing, str(self.task.env))
        videos, settings = self.training.without_actions(), RunSettings(data=self.path)
        held_out = self.held_out.without_actions()
        return METHODS[name](model, videos, labelled, self.data.action_space, make_env, settings, held_out=held_out)

    def accuracy(self, guesses: Any) -> float:
        return float(np.mean(np.asarray(guesses) == self.test.actions))

    def played(self, actor: Actor) -> Row:
        """As `train` evaluates: sampled on images, and otherwise greedy."""
        greedy, seen = actor.config.preprocessing.image_size is None, actor.config
        returns = evaluate(actor, str(self.task.env), self.task.episodes, deterministic=greedy).summary()
        described = {"history": seen.preprocessing.history, "network": seen.network}
        return described | {"return": returns["mean"], "interval": returns["interval"]}


def bounds(task: str, device: str) -> Row:
    env, episodes = str(TASKS[task].env), TASKS[task].episodes
    return {
        "random": evaluate("random", env, episodes).mean,
        "demonstrator": evaluate(demonstrator(task), env, episodes).mean,
    }


def plain(recording: Recording) -> Row:
    model, test = LAPO(device=recording.device), recording.test
    row: Row = {"commonest": recording.accuracy(np.bincount(recording.training.actions).argmax())}
    for count in (LABELS, None):
        network = fit_inverse(
            model.trainer, "inverse model", recording.labels(count, model), test.preprocessing, model.settings
        )
        row[str(count or "all")] = recording.accuracy(
            inverse_outputs(network, test, np.arange(len(test))).argmax(1).cpu()
        )
    return row


def codes(recording: Recording) -> Row:
    """With the table that is best on the training actions, and the checks."""
    model, some = recording.stage_1()[0], np.arange(min(8000, len(recording.training)))
    dynamics = model.require_dynamics("codes")
    counts = np.zeros((dynamics.latent_size, recording.training.actions.max() + 1))
    found = dynamics.inferred(recording.training, lambda found: found.codes, some, features=False).cpu().numpy()
    np.add.at(counts, (found, recording.training.actions[some]), 1)
    row: Row = {"model": next(iter(model.reader(None).models)), "fits": model.held_out_fits}
    row["accuracy"] = recording.accuracy(counts.argmax(1)[model.label(recording.test)])
    return row | {"checks": asdict(diagnose(model, recording.data.without_actions()).measurements)}  # type: ignore[arg-type]


def few_labels(recording: Recording) -> Row:
    model = recording.stage_1()[0]
    reader = model.reader(recording.training)
    blend, contest = reader.choose(model.trainer, model.settings, recording.labels(FEW, model))
    assert contest is not None
    guesses = blend.probabilities(Views(recording.test, blend.sources)).argmax(1).cpu()
    return {"accuracy": recording.accuracy(guesses), "fit": asdict(contest_fit(model.trainer, contest, False))}


def ours(count: int | None, recording: Recording) -> Row:
    (model, seconds), start = recording.stage_1(), time.process_time()
    labelled = recording.training.keep_labels(count) if count else None
    method = recording.method("lapo", model, labelled)
    actor = method.learn()
    row = {"cpu seconds": seconds + time.process_time() - start, "steps": method.own_steps, **method.metrics}
    row["accuracy"] = recording.accuracy(model.infer_actions(recording.test))
    row["gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return row | (recording.played(actor) if recording.task.env else {})


def all_labels(recording: Recording) -> Row:
    images = recording.data.preprocessing.image_size is not None
    model = recording.stage_1()[0] if images else LAPO(device=recording.device)
    return recording.played(recording.method("bc-all", model, recording.training).learn())


def on(work: Any, task: str, epsilon: float, seed: int, device: str) -> Row:
    return work(Recording(task, epsilon, seed, device))


if __name__ == "__main__":
    jobs: dict[str, Any] = {}
    noisy = {"plain": plain, "codes": codes, "few": few_labels, "ours": partial(ours, LABELS), "cloning": all_labels}
    deterministic = {"own": partial(ours, None), "cloning": all_labels}
    for name, task in TASKS.items():
        kinds = {} if name in DETERMINISTIC_ONLY else noisy
        jobs |= {
            f"{name}/noisy/{kind}": partial(on, work, name, NOISY, 0)
            for kind, work in kinds.items()
            if task.env or kind != "cloning"
        }
        if task.env:
            jobs |= {
                f"{name}/deterministic/{kind}": partial(on, work, name, 0, 0) for kind, work in deterministic.items()
            }
            jobs[f"{name}/bounds"] = partial(bounds, name)
    for seed in (0, *LANDER_SEEDS):
        for noise, epsilon in (("noisy", NOISY), ("deterministic", 0)):
            for kind, count in (("ours", LABELS), ("own", None)):
                key = f"LunarLander{f' {seed}' * bool(seed)}/{noise}/{kind}"
                jobs[key] = partial(on, partial(ours, count), "LunarLander", epsilon, seed)
    main("outside", jobs, report, reports_parts=True)
