"""The command line that makes a run or an encoder again."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from latent_actions.agents.encoders.settings import EncoderRunSettings
from latent_actions.agents.reports.markup import Html, joined, note, tag
from latent_actions.agents.reports.subject import Missing, Subject
from latent_actions.agents.runs.settings import STAGES, RunSettings, default_settings, ungrouped


def command(subject: Subject) -> Html:
    if not subject.origin:
        raise Missing(f"This {subject.kind} does not record the command or program that made it.")
    start = "latent-actions train" + "-encoder" * (subject.kind == "encoder")
    changed = changed_settings(subject) | {"out": f"{subject.path.resolve().name}-again"}
    changed.pop("tensorboard_log", None)  # A second encoder's logs would be mixed with the first's.
    if "from_run" in changed:
        changed.pop("encoder", None)  # That run brings it.
    versions = ", ".join(f"{package} {version}" for package, version in subject.run.versions.items())
    # Names are refused until the run has the codes that they are for.
    unnamed = [{name: changed[name] for name in changed if name != "code_names"} | {"until": "policy"}]
    lines = [*(unnamed if "code_names" in changed else []), changed]
    return joined(
        (tag("pre", start, ((" ", tag("span", _flag(*flag))) for flag in line.items())) for line in lines),
        note(
            "A seed repeats its result on the same machine, package versions and thread count",
            ", unless recording or fine-tuning was resumed or extended" * (subject.kind == "run"),
            f". Last written with {versions}." if versions else ".",
        ),
    )


def flat_settings(subject: Subject) -> dict[str, Any]:
    """Every flag's value. One that the folder is too old to have is at its default."""
    stored, stages = dict(subject.origin), subject.run.stages
    if stages:
        # The last command may have asked for less than the run already held.
        stored["until"] = max(stored["until"], *stages, key=STAGES.index)
        if (
            (tuned := subject.run.metrics.get("finetune"))
            and stored["finetune_steps"] in (None, 0)
            and tuned.get("stopped")
        ):
            stored["finetune_steps"] = None
        elif tuned:
            stored["finetune_steps"] = max(stored["finetune_steps"] or 0, subject.run.finetuned_steps)
        stored["budget"] = max(stored.get("budget", 1), subject.run.budget)
        # What it left open may have been settled by an earlier one, otherwise than for a new run.
        stored["acting"] = subject.run.acting
        stored["mixed_precision"] = any("mixed_precision" in subject.run.metrics.get(stage, {}) for stage in stages)
        if not stored["data"]:
            stored["steps"] = stored["steps"] or subject.run.metrics.get("data", {}).get("transitions")
    return _defaults(subject) | ungrouped(stored)


def changed_settings(subject: Subject) -> dict[str, Any]:
    defaults = _defaults(subject)
    changed = {name: value for name, value in flat_settings(subject).items() if value != defaults.get(name)}
    return dict(sorted(changed.items(), key=lambda item: item[0] not in ("env", "data")))


def words(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [json.dumps(value, ensure_ascii=False)]
    return [str(entry) for entry in value] if isinstance(value, list) else [str(value)]


def _defaults(subject: Subject) -> dict[str, Any]:
    kind = EncoderRunSettings if subject.kind == "encoder" else RunSettings
    return default_settings(kind) | {"mixed_precision": False}


def _flag(name: str, value: Any) -> str:
    flag = "--from" if name == "from_run" else f"--{name.replace('_', '-')}"
    if value is True:
        return flag
    if isinstance(value, str) and value.startswith("-"):
        return f"{flag}={shlex.quote(value)}"
    return shlex.join([flag, *words(value)])
