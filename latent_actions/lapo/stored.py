"""How a folder holds what has been learned: a config, from which the networks are built again, and their weights."""

import re
from dataclasses import asdict, replace
from typing import Any

from torch import Tensor, nn

from latent_actions.data import Preprocessing
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.lapo.decoders.ensemble import Ensemble
from latent_actions.lapo.decoders.features import OBSERVATIONS, TRANSITION, sources_of
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.learned import Learned
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.settings import Settings, upgraded_settings


def config_of(learned: Learned) -> dict[str, Any]:
    model, policy = learned.require_dynamics("save"), learned.latent_policy
    return {
        "seed": learned.trainer.seed,
        "settings": asdict(replace(learned.settings, action_size=model.settings.action_size)),
        "preprocessing": asdict(model.preprocessing),
        "action_model": DYNAMICS.name_of(type(model)),
        "rivals": [DYNAMICS.name_of(type(other)) for other in learned.models[1:]],
        "held_out_fits": learned.errors_removed,
        "error_left": learned.error_left,
        "decoder_score": learned.decoder_score,
        "policy": policy is not None,
        "policy_network": policy and policy.network,
        "actor": learned.actor and learned.actor.config.to_json(),
        "decoders": learned.decoder and learned.decoder.to_json(),
    }


def networks_of(learned: Learned) -> nn.Module:
    parts: dict[str, Any] = {"actions": learned.dynamics, "policy": learned.latent_policy, "actor": learned.actor}
    parts |= {"head": learned.decoder} | {f"rival {number}": other for number, other in enumerate(learned.models[1:])}
    return nn.ModuleDict({name: part for name, part in parts.items() if part is not None})


def restore(learned: Learned, config: dict[str, Any], weights: dict[str, Tensor]) -> None:
    """It imports nothing that the config names."""
    if "decoders" not in config:
        config, weights = _with_ensemble(config, weights)
    learned.settings = settings = Settings(**upgraded_settings(config["settings"]))
    seen, own = Preprocessing.from_json(config["preprocessing"]), settings.for_policy()
    learned.models = [DYNAMICS[name](seen, settings) for name in (config["action_model"], *config.get("rivals", ()))]
    learned.errors_removed = config.get("held_out_fits", {})
    learned.error_left, learned.decoder_score = config.get("error_left"), config.get("decoder_score")
    if config["policy"]:
        network = config.get("policy_network") or ("published" if own.dynamics == "published" else own.network)
        size = learned.models[0].latent_size
        learned.latent_policy = Policy(seen.for_policy(own.policy_frames), size, network, own.width)
    if config["actor"]:
        learned.actor = actor = Actor(ActorConfig.from_json(config["actor"]))
        if config["decoders"]:
            sources = sources_of(learned.models, seen)
            learned.decoder = Ensemble.from_json(config["decoders"], sources, actor.config.actions)
    networks_of(learned).to(learned.trainer.device).eval().load_state_dict(weights)


def _with_ensemble(config: dict[str, Any], weights: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Earlier releases stored several decoders as a `blend`, and a single one as the `head`."""
    members, old, new = config.get("blend") or [], r"^(head\.members\.\d+\.)decoder\.", r"\1"
    if not members and (config.get("head") or config.get("head_features")):
        sizes = {"width": config["head_features"], "grouped": False}
        members = [{"kind": config.get("head", "features"), "source": config["action_model"], "sizes": sizes}]
        old, new = r"^head\.", "head.members.0."
    members = [{"weight": 1.0} | member for member in members]
    for member in members:
        member["kind"] = "features" if member["kind"] in ("process", "kernel") else member["kind"]
        member["source"] = OBSERVATIONS if member["kind"] == "inverse" else member["source"]
    needed = any(member["source"] == TRANSITION for member in members)
    kept = (name for name in weights if needed or not name.startswith("head.transitions."))
    return config | {"decoders": members}, {re.sub(old, new, name): weights[name] for name in kept}
