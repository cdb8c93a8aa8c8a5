"""What a `LAPO` has learned so far, and how a folder holds that."""

from dataclasses import asdict, replace
from typing import Any

from torch import nn

from latent_actions.data import Preprocessing
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.labelling.blend import Blend
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.settings import Settings


class Learned:
    """It is stored as a config, from which the stages are built again, and their weights."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.dynamics: LatentActionModel | None = None
        self.rivals: list[LatentActionModel] = []
        """Stage 1's other models, to which labels may yet turn."""
        self.held_out_fits: dict[str, float] = {}
        """What ranked them."""
        self.latent_policy: Policy | None = None
        self.actor: Actor | None = None
        self.labeller: Decoder | Blend | None = None
        """What labelled the recordings for the actor, which has no decoder of its own."""

    def require_dynamics(self, caller: str) -> LatentActionModel:
        if self.dynamics is None:
            raise InputError(f"{caller} needs latent actions and there are none yet; call learn_actions first.")
        return self.dynamics

    def require_policy(self, caller: str) -> Policy:
        self.require_dynamics(caller)
        if self.latent_policy is None:
            raise InputError(f"{caller} needs a latent policy and there is none yet; call learn_policy first.")
        return self.latent_policy

    def require_actor(self, caller: str) -> Actor:
        if self.actor is None:
            self.require_policy(caller)
            raise InputError(f"{caller} needs a decoder and there is none yet; call learn_decoder or ground first.")
        return self.actor


def config_of(learned: Learned) -> dict[str, Any]:
    model, policy = learned.require_dynamics("save"), learned.latent_policy
    head = learned.labeller if isinstance(learned.labeller, Decoder) else None
    return {
        "settings": asdict(replace(learned.settings, action_size=model.settings.action_size)),
        "preprocessing": asdict(model.preprocessing),
        "action_model": DYNAMICS.name_of(type(model)),
        "policy": policy is not None,
        "policy_network": policy and policy.network,
        "actor": learned.actor and learned.actor.config.to_json(),
        "head": head and DECODERS.name_of(type(head)),
        "head_features": head and head.n_features,
        "rivals": [DYNAMICS.name_of(type(rival)) for rival in learned.rivals],
        "held_out_fits": learned.held_out_fits,
        "blend": learned.labeller.to_json() if isinstance(learned.labeller, Blend) else None,
    }


def build_stages(learned: Learned, config: dict[str, Any]) -> None:
    preprocessing, own = Preprocessing.from_json(config["preprocessing"]), learned.settings.for_policy()
    learned.dynamics = model = DYNAMICS[config["action_model"]](preprocessing, learned.settings)
    rivals = {name: DYNAMICS[name](preprocessing, learned.settings) for name in config.get("rivals", ())}
    learned.rivals, learned.held_out_fits = list(rivals.values()), config.get("held_out_fits", {})
    if config["policy"]:
        network = config.get("policy_network") or ("published" if own.preset == "published" else own.network)
        learned.latent_policy = Policy(
            preprocessing.for_policy(own.policy_frames), model.latent_size, network, own.width
        )
    if config["actor"]:
        learned.actor = Actor(ActorConfig.from_json(config["actor"]))
        if config.get("blend"):
            models = {config["action_model"]: model, **rivals}
            learned.labeller = Blend.from_json(config["blend"], models, learned.actor.config.actions)
        elif config.get("head") or config.get("head_features"):
            kind = DECODERS[config.get("head", "features")]
            learned.labeller = kind(model.latent_size, config["head_features"], learned.actor.config.actions)


def stages_of(learned: Learned) -> nn.Module:
    stages = {
        "actions": learned.dynamics,
        "policy": learned.latent_policy,
        "actor": learned.actor,
        "head": learned.labeller,
    }
    stages |= {f"rival {number}": rival for number, rival in enumerate(learned.rivals)}
    return nn.ModuleDict({name: stage for name, stage in stages.items() if stage is not None})
