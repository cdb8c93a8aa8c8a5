"""What a `LAPO` has learned so far. The rest of the package works on this, and users on the `LAPO` around it."""

import numpy as np

from latent_actions.data import Trajectories
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.ensemble import Ensemble, Member
from latent_actions.lapo.decoders.features import Features, PolicyFeatures, Source
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, states_of
from latent_actions.lapo.settings import Settings
from latent_actions.training import Trainer


class Learned:
    """
    Attributes:
        models: Stage 1's, best first. Decoders may read any of them, and the first gives the latent actions.
        errors_removed: What ranked them, by their names, if there are several.
        decoder: What labelled the recordings for the actor. None if the actor has σ inside it.
        recordings: Those that were last learned from, without actions. They are not saved.
    """

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        self.settings, self.trainer = settings, trainer
        self.models: list[LatentActionModel] = []
        self.errors_removed: dict[str, float] = {}
        self.latent_policy: Policy | None = None
        self.actor: Actor | None = None
        self.decoder: Ensemble | None = None
        self.recordings: Trajectories | None = None

    @property
    def dynamics(self) -> LatentActionModel | None:
        return self.models[0] if self.models else None

    @property
    def has_codes(self) -> bool:
        """Whether the latent actions are categorical."""
        return bool(self.models) and self.models[0].categorical

    def require_dynamics(self, caller: str) -> LatentActionModel:
        if not self.models:
            raise InputError(f"{caller} needs latent actions and there are none yet; call learn_actions first.")
        return self.models[0]

    def require_actor(self, caller: str) -> Actor:
        if self.actor is None:
            self.require_dynamics(caller)
            raise InputError(f"{caller} needs a decoder and there is none yet; call learn_decoder or ground first.")
        return self.actor

    def require_decoder(self, caller: str) -> Ensemble:
        """What tells the real actions in recordings, on either route."""
        actor = self.require_actor(caller)
        if self.decoder:
            return self.decoder
        assert actor.decoder is not None
        sources = sigma_sources(type(actor.decoder), self.models[0], actor.policy)
        member = Member(actor.decoder, next(iter(sources)), {"width": actor.decoder.n_features})
        return Ensemble([(member, 1.0)], sources)

    def clone_latent_actions(self, videos: Trajectories) -> Policy:
        """Stage 2."""
        model = self.require_dynamics("learn_policy")
        states = states_of(videos, self.settings, self.trainer.device, like=model.preprocessing)
        shown = model.latent_demonstrations(videos, states)
        return behaviour_cloning(self.trainer, "policy", shown, self.settings, model)

    def stored_actions(self, videos: Trajectories, rows: np.ndarray | None = None) -> np.ndarray:
        """The real actions of these `rows`, or of all, in their stored form."""
        decoder, rows = self.require_decoder("infer_actions"), np.arange(len(videos)) if rows is None else rows
        return decoder.actions(Features(videos, decoder.sources), rows).cpu().numpy()


def sigma_sources(sigma: type[Decoder], model: LatentActionModel, policy: Policy) -> dict[str, Source]:
    """The one source of a decoder that the latent policy acts through."""
    return {DYNAMICS.name_of(type(model)): PolicyFeatures(model, policy) if sigma.conditions_on == "state" else model}
