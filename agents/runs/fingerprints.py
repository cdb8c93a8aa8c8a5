"""All that each stage depends on, with every default filled in, so that a changed default shows as a change."""

import json
from dataclasses import asdict, fields, replace
from itertools import takewhile
from typing import Any

from latent_actions.agents.methods import METHODS
from latent_actions.agents.methods.exploration import DISCRETE_STEPS, VECTOR_STEPS
from latent_actions.agents.runs.recording import resolved_recording
from latent_actions.agents.runs.settings import STAGES, RunSettings, Stage
from latent_actions.agents.sb3.algorithms import ALGORITHMS
from latent_actions.agents.sb3.presets import ppo_options, ppo_settings, warm_start_settings
from latent_actions.data import Preprocessing, Trajectories
from latent_actions.data.trajectories import digest
from latent_actions.lapo.decoders.selection import decoder_class
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.selection import model_class, rivals_of
from latent_actions.lapo.policies import BACKBONES
from latent_actions.lapo.policies.behaviour_cloning import network_for, standalone_network
from latent_actions.spaces import ActionSpec
from latent_actions.storage.files import file_digest
from latent_actions.storage.resuming import as_stored, fingerprint
from latent_actions.storage.weights import CONFIG

Resolved = dict[Stage, dict[str, Any]]
BY_EVIDENCE = "choices by evidence"
"""It tells a stage that made none because of its settings from one that is older than they are."""


def resolve(
    s: RunSettings,
    given: Trajectories | None,
    labelled: Trajectories | None,
    seen: Preprocessing,
    actions: ActionSpec | None,
) -> Resolved:
    """More fine-tuning steps extend a run, so they are left out.

    So is a setting that is None. One that is added later must therefore be None where it changes nothing.
    """
    s, discrete = replace(s, lapo=s.lapo.for_actions(actions)), actions is None or actions.categorical
    explore_steps = s.explore_steps or ("auto" if discrete else VECTOR_STEPS)
    method, dynamics, own = METHODS[s.method], model_class(seen, s.lapo), s.lapo.for_policy()
    network = standalone_network(seen, s.lapo) if method.from_scratch else network_for(seen, s.lapo, dynamics)
    if "policy" in method.stages:
        decoder_class(s.decoder, dynamics.categorical)  # One that does not suit is refused before any training.
    source: dict[str, Any] = {"env": s.env, "env_kwargs": s.env_kwargs, "explore_steps": explore_steps}
    if s.has_labels or method.labels == "all":
        known = given and fingerprint(given.actions.tolist())
        source = {"labels": s.labels, "labelled": labelled and digest(labelled), "actions in the data": known}
    source["action_space"] = actions and actions.to_json()
    stage_1 = {f.name: getattr(s.lapo, f.name) for f in fields(s.lapo) if not f.name.startswith(("policy_", "network"))}
    stage_1 |= {"dynamics": DYNAMICS.name_of(dynamics), "action_steps": None}
    rivals = rivals_of(seen, s.lapo, s.has_labels and "actions" in method.stages)
    stage_1["rivals"] = None if method.from_scratch else rivals or None
    history = "auto" if s.lapo.policy_history == "auto" and discrete and not method.from_scratch else None
    resolved: Resolved = {
        "data": resolved_given(given, s.seed) if given else resolved_recording(s.env, s.steps, s, s.seed, actions),
        "actions": {
            "method": s.method,
            "encoder": s.encoder and file_digest(s.encoder / CONFIG),
            **stage_1,
            "schedule": asdict(dynamics.schedule_for(seen, s.lapo)),
            **(source if dynamics.uses_labels and s.has_labels else {}),
        },
        "policy": {
            "network": network,
            **{
                name: getattr(own, name) for name in ("history", "width", "learning_rate", "batch_size", "policy_steps")
            },
            "schedule": asdict(BACKBONES[network].schedule),
        },
        "decoder": {**source, "history": history, "decoder": s.decoder, "finetune_policy": s.finetune_policy},
        "finetune": {"env": s.env, "env_kwargs": s.env_kwargs, **_algorithm(s, network, actions)},
    }
    resolved["actions"][BY_EVIDENCE] = resolved["decoder"][BY_EVIDENCE] = True
    return {stage: as_stored(values) for stage, values in resolved.items()}


def as_released(resolved: Resolved) -> Resolved:
    """What the settings that are left to us came to in the first release."""
    actions = {name: value for name, value in resolved["actions"].items() if name not in ("rivals", BY_EVIDENCE)}
    decoder = {name: value for name, value in resolved["decoder"].items() if name not in ("history", BY_EVIDENCE)}
    if actions["dynamics"] == "symbols":
        mixture = asdict(DYNAMICS["mixture"].vector_schedule)
        own = asdict(DYNAMICS["symbols"].vector_schedule)
        given = {name: value for name, value in actions["schedule"].items() if value != own[name]}
        actions |= {"dynamics": "mixture", "schedule": as_stored(mixture | given)}
    if decoder.get("explore_steps") == "auto":
        decoder["explore_steps"] = DISCRETE_STEPS
    return resolved | {"actions": actions, "decoder": decoder}


def keeping_finished(resolved: Resolved, stored: Resolved) -> Resolved:
    """The stages that were finished under those earlier defaults, up to the first that differs, stay current."""
    released = as_released(resolved)
    kept = takewhile(lambda stage: stored.get(stage) in (released[stage], resolved[stage]), STAGES)
    return resolved | {stage: stored[stage] for stage in kept}


def _algorithm(s: RunSettings, network: str, actions: ActionSpec | None) -> dict[str, Any]:
    """One that is not installed, or cannot take the actions, is refused before any training."""
    if s.algorithm == "ppo":
        ppo = ppo_options(network, s.ppo_preset, METHODS[s.method].from_scratch)
        return {"ppo": ppo_settings(ppo["preset"], 1) | ppo}
    ALGORITHMS[s.algorithm].algorithm()
    if actions:
        ALGORITHMS[s.algorithm].require_takes(actions.space)
    return {"algorithm": s.algorithm, s.algorithm: warm_start_settings(s.algorithm, 1)}


def resolved_given(given: Trajectories, seed: int) -> dict[str, Any]:
    """Actions only count from the decoder on, so that labels can be added to a run that had none."""
    return {"observations": digest(given.without_actions()), "seed": seed}


def fingerprints(resolved: Resolved) -> dict[Stage, str]:
    """Each stage's hash covers those before it."""
    return {stage: fingerprint(*(resolved[one] for one in STAGES[: index + 1])) for index, stage in enumerate(STAGES)}


def first_difference(stored: Resolved, wanted: Resolved) -> str | None:
    for stage in (stage for stage in STAGES if stage in stored):
        for name in wanted[stage] | stored[stage]:
            before, now = stored[stage].get(name), wanted[stage].get(name)
            if isinstance(before, dict) and isinstance(now, dict) and before != now:
                before, now = ({k: v for k, v in a.items() if b.get(k) != v} for a, b in ((before, now), (now, before)))
            if before != now:
                return f"{name}: {json.dumps(before)} then, {json.dumps(now)} now"
    return None
