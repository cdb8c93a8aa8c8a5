"""Behavioural cloning from observation (BCO; Torabi et al., 2018), as `il-datasets` 1.0 has it, on our recordings.

That package pins others that we use, so give it an environment of its own, beside this one's `benchmarks` extra:

    pip install il-datasets==1.0.0 gym tensorboard-wrapper tabulate

It imports torchvision and uses none of it here. Beside a CPU build of torch, `--no-deps torchvision==0.15.2` will do.

Its networks, learning rate, batch size and rounds are its own benchmark's: every 100 epochs the agent plays 100
episodes, which are added to the inverse model's data. Two settings are cut for time: the 5,000 epochs, and
LunarLander's 10,000 random episodes. The tuned variants make up for the cut with standardised observations and ten
times the learning rate. In all, the policy of the round with the best return is kept, those episodes are not played a
second time to score it, and batches are cut from the arrays without a `DataLoader`. The seconds leave out the
evaluation.
"""

from __future__ import annotations  # cloudpickle misses the names that only a local class uses.

import copy
import json
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch

from benchmarks.harness import Row, main, table
from benchmarks.outside_tasks import TASKS, demonstrator, recordings
from latent_actions import Trajectories
from latent_actions.agents import evaluate
from latent_actions.envs import collect

BATCH, EPOCHS_PER_ROUND = 2048, 100
RANDOM_STEPS = {"LunarLander": 30_000, "MountainCar": 2000, "Acrobot": 5000}  # Ten episodes, but for LunarLander.


class Variant(NamedTuple):
    learning_rate: float
    standardised: bool
    rounds: int


# The published rate is in config/bco.yaml, which the package's repository has and its wheel leaves out.
VARIANTS = {
    "BCO, published settings": Variant(5e-4, False, 3),
    "BCO, tuned": Variant(5e-3, True, 2),
    "BCO, tuned, twice as long": Variant(5e-3, True, 4),
}


class Transitions:
    """What BCO asks of a `DataLoader` and of its dataset."""

    def __init__(self, data: Trajectories, scaled: Any) -> None:
        episodes = [scaled(episode.observations) for episode in data.episodes]
        self.states = torch.from_numpy(np.concatenate([episode[:-1] for episode in episodes]))
        self.next_states = torch.from_numpy(np.concatenate([episode[1:] for episode in episodes]))
        self.actions = torch.from_numpy(data.actions.astype(np.int64))[:, None]
        self.dones, self.dataset = torch.zeros(len(data), dtype=torch.bool), self

    def __iter__(self) -> Iterator[tuple[torch.Tensor, ...]]:
        for rows in torch.randperm(len(self.states)).split(BATCH):
            yield tuple(column.index_select(0, rows) for column in (self.states, self.actions, self.next_states))


def trained(env: gym.Env, videos: Transitions, own: Transitions, variant: Variant) -> tuple[Any, list[Row]]:
    """The agent at its best, and the return and the steps taken so far at each round."""
    from imitation_datasets.baselines.methods import BCO

    history: list[Row] = []

    class KeepingBest(BCO):
        def _enjoy(self, return_ipos: bool = False) -> Any:
            if not return_ipos:
                return {"aer": history[-1]["return"]}
            metrics, steps = super()._enjoy(return_ipos=True)
            if all(metrics["aer"] > earlier["return"] for earlier in history):
                self.best = copy.deepcopy(self.policy)
            history.append({"return": float(metrics["aer"]), "steps": len(own.states) + len(steps["states"])})
            return metrics, steps

        def save(self, name: Any = None) -> None:
            """The best policy is held in memory."""

    with tempfile.TemporaryDirectory() as folder:
        rates = dict.fromkeys(("lr", "idm_lr"), variant.learning_rate)
        (settings := Path(folder, "bco.yaml")).write_text(json.dumps({"Default": rates}))
        agent = KeepingBest(env, EPOCHS_PER_ROUND, config_file=str(settings))
        epochs = variant.rounds * EPOCHS_PER_ROUND + 1
        agent.train(epochs, {"expert_dataset": videos, "idm_dataset": own}, folder=folder)
    agent.policy = agent.best
    return agent, history


def run(task: str, variant: Variant, device: str) -> Row:
    import imitation_datasets  # noqa: F401  Before the clock starts.

    name = str(TASKS[task].env)
    data, start = Trajectories.load(recordings(task, 0)).without_actions(), time.process_time()
    seen = np.concatenate([episode.observations for episode in data.episodes])
    mean, deviation = (seen.mean(0), seen.std(0)) if variant.standardised else (0, 1)

    def scaled(observations: np.ndarray) -> np.ndarray:
        return (observations - mean) / deviation

    torch.manual_seed(0)
    env = gym.wrappers.TransformObservation(gym.make(name, disable_env_checker=True), scaled, None)
    env.reset(seed=0)
    own = Transitions(collect(name, RANDOM_STEPS[task], epsilon=1), scaled)
    agent, history = trained(env, Transitions(data, scaled), own, variant)
    row = {"cpu seconds": time.process_time() - start, "steps": len(own.states), "rounds": history}
    played = evaluate(lambda observation: agent.predict(scaled(observation)), name, TASKS[task].episodes)
    return row | {"return": played.mean, "demonstrator": evaluate(demonstrator(task), name, TASKS[task].episodes).mean}


def report(rows: dict[str, Row]) -> str:
    columns = ("return", "demonstrator", "cpu seconds", "steps")
    lines = ([*key.split("/"), *(f"{row[column]:,.0f}" for column in columns)] for key, row in rows.items())
    return table(["Task", "Method", "Return", "Demonstrator", "Processor seconds", "Steps in the environment"], lines)


if __name__ == "__main__":
    jobs = {
        f"{task}/{name}": partial(run, task, variant) for task in RANDOM_STEPS for name, variant in VARIANTS.items()
    }
    main("bco", jobs, report, reports_parts=True)
