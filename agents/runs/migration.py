"""Runs from before `resolved` was stored. Their fingerprints left the defaults out, so those are frozen here."""

import hashlib
from dataclasses import asdict
from typing import Any

import numpy as np

from latent_actions.agents.runs.fingerprints import Resolved, as_released, fingerprints, keeping_finished
from latent_actions.agents.runs.folder import AGENTS, MODEL, RunFolder
from latent_actions.agents.runs.recording import resolved_recording
from latent_actions.agents.runs.settings import STAGES, RunSettings, Stage
from latent_actions.agents.sb3.checkpoints import actor_config
from latent_actions.data import Trajectories
from latent_actions.data.episode import blocks
from latent_actions.storage.files import read_manifest
from latent_actions.storage.resuming import fingerprint
from latent_actions.storage.weights import CONFIG

FIRST_DEFAULTS: dict[str, Any] = {
    "env_kwargs": {},
    "environments": [],
    "budget": 1,
    "method": "lapo",
    "explore_steps": 256,
    "decoder": "auto",
    "finetune_policy": False,
    "finetune_steps": 50_000,
    "algorithm": "ppo",
    "ppo_preset": "auto",
    "until": "finetune",
    "episodes": 100,
    "acting": "auto",
    "seed": 0,
    "cut_threshold": 3.0,
    "keys": [],
    "action_names": [],
    "no_actions": False,
    "latent": "categorical",
    "dynamics": "auto",
    "n_codes": 16,
    "beta": 0.01,
    "estimator": "exact",
    "latent_size": 8,
    "codebooks": 2,
    "history": 1,
    "future": 1,
    "restarts": 3,
    "network": "auto",
    "preset": "default",
}
"""What a setting that an old run or sweep lacks stands for, if not None. These stay when today's defaults change."""
CAPTURE = {
    "source": "observations",
    "keys": (),
    "source_shape": None,
    "crop": None,
    "size": None,
    "frame_skip": 1,
    "action_repeat": 1,
}


def migrate(
    folder: RunFolder, s: RunSettings, given: Trajectories | None, labelled: Trajectories | None, wanted: Resolved
) -> None:
    """Give today's fingerprint to each old stage that is what this request would make, and then to its checkpoints."""
    finished, released = [stage for stage in folder.stages if stage not in folder.resolved], as_released(wanted)
    wanted = keeping_finished(wanted, {stage: released[stage] for stage in finished} | folder.resolved)
    new, unfinished = fingerprints(wanted), folder.unfinished
    begun = {stage: found for stage in STAGES if (found := unfinished.fingerprints(stage) - {new[stage]})}
    if not (finished or begun):
        return
    old = _fingerprints(s, given, labelled, released)
    for stage in finished:
        if folder.stages[stage] == old[stage] and _made_alike(folder, stage, wanted[stage]):
            folder.stages[stage], folder.resolved[stage] = new[stage], wanted[stage]
    for stage, found in begun.items():
        target = unfinished.folder(stage, new[stage])
        if old[stage] in found and folder.stages.items() <= new.items() and not target.exists():
            unfinished.folder(stage, old[stage]).rename(target)


def old_recording_fingerprint(s: RunSettings, steps: int | None) -> str:
    demonstrator = resolved_recording(s.env, steps, s, s.seed)["policy"]
    return fingerprint(s.env, s.env_kwargs, steps, demonstrator, s.epsilon, s.temperature, s.environments, s.seed)


def old_given_fingerprint(given: Trajectories, seed: int) -> str:
    return fingerprint(_digest(given.without_actions()), seed)


def _made_alike(folder: RunFolder, stage: Stage, wanted: dict[str, Any]) -> bool:
    """What the old fingerprints left out, and the stage's files tell."""
    if stage == "actions":
        return read_manifest(folder.path / MODEL / CONFIG, "model", 1)["action_model"] == wanted["dynamics"]
    if stage == "decoder" and "action_space" in wanted:
        return actor_config(folder.path / AGENTS[stage]).actions.to_json() == wanted["action_space"]
    return True


def _fingerprints(
    s: RunSettings, given: Trajectories | None, labelled: Trajectories | None, wanted: Resolved
) -> dict[Stage, str]:
    data = old_given_fingerprint(given, s.seed) if given else old_recording_fingerprint(s, s.steps)
    changed = {name: value for name, value in asdict(s.lapo).items() if value != FIRST_DEFAULTS.get(name)}
    changed.pop("policy_steps", None)
    if s.lapo.policy_history == "auto":
        del changed["policy_history"]
    if s.encoder is not None:
        changed["encoder"] = wanted["actions"]["encoder"]
    actions = fingerprint(data, s.method, changed)
    policy = fingerprint(actions, s.lapo.policy_steps)
    source: Any = (s.env, s.env_kwargs, wanted["decoder"].get("explore_steps"))
    if "explore_steps" not in wanted["decoder"]:
        source = (s.labels, labelled and _digest(labelled), wanted["decoder"].get("actions in the data"))
    decoder = fingerprint(policy, source, s.decoder, s.finetune_policy)
    chosen = [getattr(s, name) for name in ("ppo_preset", "algorithm") if getattr(s, name) != FIRST_DEFAULTS[name]]
    finetune = fingerprint(decoder, s.env, s.env_kwargs, *chosen)
    return {"data": data, "actions": actions, "policy": policy, "decoder": decoder, "finetune": finetune}


def _digest(data: Trajectories) -> str:
    summary = hashlib.sha256(data.actions.tobytes())
    for episode in data.episodes:
        summary.update(repr((episode.observations.shape, episode.level)).encode())
        for block in blocks(episode.observations):
            summary.update(np.ascontiguousarray(block).data)
    if (capture := {name: getattr(data.capture, name) for name in CAPTURE}) != CAPTURE:
        summary.update(f"Capture({', '.join(f'{name}={value!r}' for name, value in capture.items())})".encode())
    return summary.hexdigest()[:16]
