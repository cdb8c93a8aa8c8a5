"""The config of a run that an earlier release stored, in today's form."""

import hashlib
from typing import Any

import numpy as np

from latent_actions.data import Trajectories
from latent_actions.data.episode import blocks
from latent_actions.lapo.settings import upgraded_settings
from latent_actions.storage.resuming import fingerprint

FIRST_CAPTURE = {
    "source": "observations",
    "keys": (),
    "source_shape": None,
    "crop": None,
    "size": None,
    "frame_skip": 1,
    "action_repeat": 1,
}
FIRST_STEPS = 30_000
"""What the first release recorded, where its config gives no number."""
FORMER_STEPS = 50_000
"""A run that has fine-tuned for so many steps is finished, unless more are asked for."""
FIRST_RELEASE = "observations and seed"
"""The input by which a run of the first release knows its recordings."""


def upgraded_run(config: dict[str, Any]) -> dict[str, Any]:
    """Release 87d0ca4 kept the digests of the inputs among each stage's `resolved` settings. The first kept none."""
    settings = config["settings"] | {"lapo": upgraded_settings(config["settings"]["lapo"])}
    resolved = config.get("resolved", {})
    labelled = bool(settings["labels"] or settings["labelled"] or settings["method"] == "bc-all")
    inputs: dict[str, Any] = {"labelled": labelled} | ({} if labelled else {"actions in the data": None})
    inputs["steps"] = None if settings["data"] else settings["steps"] or FIRST_STEPS
    labels = {"labelled": "labelled recordings", "actions in the data": "actions in the data"}
    renamed = {
        "data": {"observations": "observations", "policy": "demonstrator"},
        "actions": {"encoder": "encoder"} | labels,
        "decoder": {"action_space": "action_space", "code_names": "code_names"} | labels,
    }
    for stage, names in renamed.items():
        inputs |= {names[name]: value for name, value in resolved.get(stage, {}).items() if name in names}
    inputs["labels in stage 1"] = bool({"labels", "labelled"} & resolved.get("actions", {}).keys())
    if settings["data"] and "data" in config["stages"] and "data" not in resolved:
        inputs[FIRST_RELEASE] = config["stages"]["data"]
    return config | {"settings": settings, "inputs": inputs}


def upgraded_finetuning(settings: dict[str, Any]) -> dict[str, Any]:
    """Where there was no `reward` to choose, the defaults were 50,000 steps of PPO with a preset."""
    if "reward" in settings:
        return settings
    former = {"algorithm": "ppo", "finetune_steps": FORMER_STEPS}
    kept = {name: value for name, value in settings.items() if name != "ppo_preset" and former.get(name, ...) != value}
    defaults = {"algorithm": "auto", "finetune_steps": None, "reward": "auto", "gamma": None}
    return defaults | {"finetune_learning_rate": None, "hyperparams": {}} | kept


def first_release_digest(given: Trajectories, seed: int) -> str:
    data = given.without_actions()
    summary = hashlib.sha256(data.actions.tobytes())
    for episode in data.episodes:
        summary.update(repr((episode.observations.shape, episode.level)).encode())
        for block in blocks(episode.observations):
            summary.update(np.ascontiguousarray(block).data)
    if (capture := {name: getattr(data.capture, name) for name in FIRST_CAPTURE}) != FIRST_CAPTURE:
        summary.update(f"Capture({', '.join(f'{name}={value!r}' for name, value in capture.items())})".encode())
    return fingerprint(summary.hexdigest()[:16], seed)
