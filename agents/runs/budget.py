"""Spending a run's budget: rounds of recording, labelling and cloning."""

import time
import warnings
from collections.abc import Callable
from typing import Any

from latent_actions.agents.methods.base import Method
from latent_actions.agents.runs.inputs import IMAGE_STEPS, RunInputs
from latent_actions.agents.runs.recording import record
from latent_actions.data import Trajectories
from latent_actions.envs.collection import training_seed
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.lapo.policies.behaviour_cloning import sharpen
from latent_actions.lapo.rounds import clone_round, grown
from latent_actions.nn.frames import Frames
from latent_actions.storage.files import remove_own
from latent_actions.storage.resuming import checkpointing, current_checkpoints, restoring
from latent_actions.storage.weights import CONFIG, load_module, save_tensors
from latent_actions.training import Trainer
from latent_actions.training.phases import FORMAT_VERSION

CHECKPOINT = "budget"
"""How the name begins of the checkpoint that holds the policy between two rounds."""


def spend(method: Method, inputs: RunInputs, actor: Actor, spent: int, counted: dict[str, Any] | None) -> Actor:
    """An actor that has had the run's budget, from one that has had `spent` of it."""
    trainer, settings, spec = method.learned.trainer, method.learned.settings, actor.config.actions
    budget, checkpoints = inputs.settings.budget, current_checkpoints()
    policy, kept = grown(trainer, actor, budget, settings)
    rounds = remaining = range(spent if kept else 0, budget)
    folder = checkpoints and checkpoints.place(CHECKPOINT, spent, policy.network, policy.width)
    if folder and (folder / CONFIG).exists():
        with restoring(folder):
            config, weights = load_module(folder, "checkpoint", FORMAT_VERSION)
            policy.load_state_dict(weights)
            remaining = range(config["done"], budget)
        if not remaining and config["budget"] != budget:
            raise InputError(
                f"The run has done {config['done']} units of a budget of {config['budget']}; give a larger --budget "
                f"than {config['done']}, or delete {folder} to give them up."
            )
    recordings, dynamics = _recordings(inputs, trainer, counted), method.dynamics_for(policy.network)

    def shown(number: int) -> Demonstrations:
        videos = recordings(number) if method.labels == "all" else recordings(number).without_actions()
        return method.read(videos, Frames(videos, policy.preprocessing, trainer.device), spec)

    start = time.monotonic()
    for done, number in enumerate(remaining, 1):
        clone_round(trainer, policy, shown(number), settings, dynamics, rounds, number)
        if folder:
            save_tensors(
                folder, "checkpoint", FORMAT_VERSION, {"done": number + 1, "budget": budget}, policy.state_dict()
            )
            for finished in list(folder.parent.glob("budget-round-*")):
                remove_own(finished)
        if trainer.progress and (left := len(remaining) - done):
            print(f"About {minutes(left * (time.monotonic() - start) / done)} of the budget left.", flush=True)
    sharpen(policy, spec)
    actor = Actor.of(policy, spec)
    if inputs.settings.finetune_policy:
        with trainer:
            actor.fine_tune(trainer, method.known)
    return actor


def minutes(seconds: float) -> str:
    if seconds < 90:
        return "a minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"


def _recordings(inputs: RunInputs, trainer: Trainer, counted: dict[str, Any] | None) -> Callable[[int], Trajectories]:
    """Those of each round, by its number. New ones follow from the seed, so they are not kept."""
    settings, training = inputs.settings, inputs.demonstrations(inputs.recordings, counted)

    def recorded(number: int) -> Trajectories:
        assert settings.env and settings.steps
        seed = training_seed(trainer.rng(f"budget/recording {number}"))
        with checkpointing(None):
            return inputs.seen(record(settings.env, settings.steps, settings, seed, trainer.progress))

    if not settings.data:
        return lambda number: recorded(number) if number else training
    count = min(max(1, round(len(training) / IMAGE_STEPS)), len(training.episodes))
    if settings.budget > 2 * count:
        warnings.warn(
            f"--budget {settings.budget} has no demonstrator to record, and goes over the same {len(training):,} "
            "transitions again and again. More of them would help more, and too many passes can do harm.",
            stacklevel=1,
        )
    shuffled = [training.episodes[index] for index in trainer.rng("budget/parts").permutation(len(training.episodes))]
    parts = [shuffled[first::count] for first in range(count)]
    return lambda number: Trajectories(
        parts[number % count], action_space=training.action_space, capture=training.capture
    )
