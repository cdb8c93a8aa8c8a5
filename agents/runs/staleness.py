"""Which of a run's stages no longer follow from a command's settings and inputs."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from latent_actions.agents.runs.finetuning import CHECKPOINT, rollout_size
from latent_actions.agents.runs.folder import MODEL, RunFolder
from latent_actions.agents.runs.inputs import STEPS
from latent_actions.agents.runs.recording import recording_fingerprint
from latent_actions.agents.runs.settings import RunSettings, Stage
from latent_actions.agents.sb3.checkpoints import steps_taken
from latent_actions.agents.wrappers.adapters import actor_of
from latent_actions.data import Trajectories
from latent_actions.data.trajectories import digest
from latent_actions.lapo.model import LAPO
from latent_actions.lapo.settings import Settings
from latent_actions.storage.files import file_digest
from latent_actions.storage.resuming import fingerprint
from latent_actions.storage.weights import CONFIG


def fingerprints(settings: RunSettings, given: Trajectories | None, labelled: Trajectories | None) -> dict[Stage, str]:
    """For each stage, a hash of all that it depends on. More fine-tuning steps extend a run, so they are left out."""
    s = settings
    if given is not None:
        data = given_fingerprint(given, s.seed)
    else:
        data = recording_fingerprint(s.env, s.steps or STEPS, s, s.seed)
    # Only what differs from the defaults, so that a later release's new settings leave old runs valid.
    lapo = {name: value for name, value in asdict(s.lapo).items() if value != getattr(Settings, name)}
    if s.encoder is not None:
        lapo["encoder"] = file_digest(s.encoder / CONFIG)
    actions = fingerprint(data, s.method, {name: value for name, value in lapo.items() if name != "policy_steps"})
    policy = fingerprint(actions, s.lapo.policy_steps)
    source: Any = (s.env, s.env_kwargs, s.explore_steps)
    if s.has_labels or s.method == "bc-all":
        source = (s.labels, labelled and digest(labelled), given and fingerprint(given.actions.tolist()))
    decoder = fingerprint(policy, source, s.decoder, s.finetune_policy)
    finetune = fingerprint(decoder, s.env, s.env_kwargs, *[s.ppo_preset] * (s.ppo_preset != "auto"))
    return {"data": data, "actions": actions, "policy": policy, "decoder": decoder, "finetune": finetune}


def given_fingerprint(given: Trajectories, seed: int) -> str:
    """Of the data stage. Actions only count from the decoder on, so that labels can be added to a run that had none."""
    return fingerprint(digest(given.without_actions()), seed)


def stale_stages(folder: RunFolder, settings: RunSettings, wanted: dict[Stage, str]) -> list[Stage]:
    """Those that would have to be done again, by a command with these settings and the fingerprints `wanted`."""
    return folder.stale(wanted) or (["finetune"] if _overshot(folder, settings, wanted) else [])


def furthest_agent(folder: RunFolder, wanted: dict[Stage, str]) -> Path:
    """The latest finished agent, or a checkpoint that has gone beyond it."""
    checkpoint = folder.unfinished.folder("finetune", wanted["finetune"]) / CHECKPOINT
    return max(folder.latest_agent(), checkpoint, key=steps_taken)


def trim_model(folder: RunFolder) -> None:
    """One file holds all three of LAPO's stages, so those that are not finished have to be cut out of it."""
    if "actions" not in folder.stages or "decoder" in folder.stages:
        return
    model = LAPO.load(folder.path / MODEL, device="cpu")
    model._actor = model._head = None
    if "policy" not in folder.stages:
        model._policy = None
    model.save(folder.path / MODEL)


def _overshot(folder: RunFolder, settings: RunSettings, wanted: dict[Stage, str]) -> bool:
    """Whether fine-tuning is already past the steps that are asked for."""
    steps = settings.finetune_steps
    if settings.until != "finetune" or "decoder" not in folder.stages or "finetune" in folder.discarding:
        return False
    if folder.finetuned_steps > steps:
        return True
    # A checkpoint that this command has no need of is left for the one that made it.
    taken = steps_taken(furthest_agent(folder, wanted) if folder.finetuned_steps < steps else folder.latest_agent())
    if taken <= steps or settings.env is None:
        return False
    return taken >= steps + rollout_size(actor_of(folder.path), settings.env, settings.ppo_preset)
