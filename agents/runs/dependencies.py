"""What each stage of a run depends on: the settings as they were asked for, and the contents of the inputs."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from latent_actions.agents.runs.settings import STAGES, Stage, default_settings, ungrouped
from latent_actions.lapo.settings import Settings
from latent_actions.storage.resuming import fingerprint

Dependencies = dict[Stage, dict[str, Any]]
ENVIRONMENT = ("env", "env_kwargs", "environment's code")
NOISE = ("epsilon", "temperature", "noise")
RECORDING = (*ENVIRONMENT, *NOISE, "steps", "demonstrator", "demonstrator's code", "environments", "keys", "symbols")
LABELS = ("labels", "labelled recordings", "actions in the data")
DIGESTS = ("observations", "demonstrator", "encoder", "model of --from", "demonstrations", "outcomes", *LABELS[1:])


def dependencies(settings: Mapping[str, Any], inputs: Mapping[str, Any]) -> Dependencies:
    """Each stage also depends on those before it. More fine-tuning or a larger budget extends a run, and is left out.

    Args:
        settings, inputs: As a run stores them. An input that a stored run did not record is left out.
    """
    model = [field.name for field in fields(Settings)]
    policy = [name for name in model if name.startswith(("policy_", "network"))]
    teacher: tuple[str, ...] = ("code_names",) if settings.get("code_names") else LABELS
    if not (settings.get("code_names") or inputs["labelled"] or inputs.get("decoded")):
        teacher = (*teacher, *ENVIRONMENT, "explore_steps")
    names: dict[Stage, tuple[str, ...]] = {
        "data": ("seed", "observations", *(() if settings["data"] else RECORDING)),
        "actions": (
            *("method", "encoder", "kind of actions", "dynamics model's code", "extra loss's code"),
            *("model of --from", "keep_training"),
            *(name for name in model if name not in policy),
            *("labels in stage 1", *(LABELS if inputs.get("labels in stage 1") else ())),
        ),
        "policy": (*policy, "backbone's code", "demonstrations"),
        "decoder": (
            "decoder",
            "decoder's code",
            "method's code",
            "finetune_policy",
            "action_space",
            *teacher,
            "outcomes",
        ),
        "finetune": (*ENVIRONMENT, "algorithm", "reward", "gamma", "finetune_learning_rate", "hyperparams"),
    }
    asked = default_settings() | ungrouped(dict(settings))
    # A file counts by its contents, wherever it is kept.
    values = {name: value for name, value in asked.items() if name not in ("encoder", "code_names")}
    values |= {"model of --from": None, "demonstrations": None} | dict(inputs)
    return {stage: {name: values[name] for name in names[stage] if name in values} for stage in STAGES}


def fingerprints(wanted: Dependencies) -> dict[Stage, str]:
    """Each stage's hash covers those before it. It names the folder of the stage's checkpoints."""
    return {stage: fingerprint(*(wanted[one] for one in STAGES[: index + 1])) for index, stage in enumerate(STAGES)}


def difference(stored: Mapping[str, Any], wanted: Mapping[str, Any], ran: Mapping[str, Any]) -> str | None:
    """The first one in a stage's dependencies. To name what a run chose for itself, as `ran` has it, is none."""
    for name in (name for name in wanted if name in stored):
        before, now = stored[name], wanted[name]
        if now == before or (name in ran and now == ran[name]):
            continue
        if name == "actions in the data" and before is None:
            return "the actions in --data would now be used; --no-actions leaves them out"
        if name in DIGESTS or name.endswith(" code"):
            return f"the {name} changed"
        return f"{name}: {json.dumps(before)} then, {json.dumps(now)} now"
    return None
