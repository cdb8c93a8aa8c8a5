"""What a `LAPO` has learned so far. The rest of the package works on this, and users on the `LAPO` around it."""

from collections.abc import Callable

import numpy as np

from latent_actions.data import Trajectories
from latent_actions.data.trajectories import some_episodes
from latent_actions.errors import InputError
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.decoders.base import Decoder
from latent_actions.lapo.decoders.ensemble import Ensemble, Member
from latent_actions.lapo.decoders.features import Features, PolicyFeatures, Source
from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.policies.base import Policy
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning, states_of
from latent_actions.lapo.policies.good_episodes import Counted, Outcomes, good_episodes
from latent_actions.lapo.settings import Settings
from latent_actions.training import Trainer


class Learned:
    """
    Attributes:
        models: Stage 1's, best first. Decoders may read any of them, and the first gives the latent actions.
        errors_removed: What ranked them, by their names, if there are several.
        decoder: What labelled the recordings for the actor. None if the actor has σ inside it.
        error_left, decoder_score: How the first model and the decoder did on what was held out from them.
        recordings, outcomes: Those that were last learned from, without actions, and how well each episode went.
            They are not saved.
        counted: Which of their episodes were last cloned, if they have outcomes.
    """

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        self.settings, self.trainer = settings, trainer
        self.models: list[LatentActionModel] = []
        self.errors_removed: dict[str, float] = {}
        self.latent_policy: Policy | None = None
        self.actor: Actor | None = None
        self.decoder: Ensemble | None = None
        self.error_left: float | None = None
        self.decoder_score: float | None = None
        self.recordings: Trajectories | None = None
        self.outcomes: Outcomes | None = None
        self.counted: Counted | None = None

    def keep(self, videos: Trajectories | None) -> Trajectories | None:
        """As the `recordings` to clone, if there are any. Gives those that are then kept."""
        if videos is not None:
            self.recordings, self.outcomes, self.counted = videos.without_actions(), Outcomes.of(videos), None
        return self.recordings

    def of_good_episodes(
        self, name: str, videos: Trajectories, read: Callable[[Trajectories], Demonstrations]
    ) -> tuple[Trajectories, Demonstrations]:
        """Those of `videos` that are to be cloned, and the actions that `read` finds in them."""
        shown, outcomes = read(videos), self.outcomes if self.recordings else None
        self.counted = (
            good_episodes(self.trainer, name, shown, outcomes, self.settings.policy_steps) if outcomes else None
        )
        if not (self.counted and self.counted.left_out):
            return videos, shown
        return (good := some_episodes(videos, self.counted.kept)), read(good)

    @property
    def demonstrations(self) -> Trajectories | None:
        """The `recordings` that were `counted`."""
        return (
            some_episodes(self.recordings, self.counted.kept) if self.recordings and self.counted else self.recordings
        )

    @property
    def can_label(self) -> bool:
        """Whether there is a decoder that needs no policy."""
        return bool(self.decoder or (self.actor and self.actor.decoder and self.actor.decoder.conditions_on != "state"))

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

        def read(videos: Trajectories) -> Demonstrations:
            states = states_of(videos, self.settings, self.trainer.device, like=model.preprocessing)
            return model.latent_demonstrations(videos, states)

        shown = self.of_good_episodes("policy", videos, read)[1]
        return behaviour_cloning(self.trainer, "policy", shown, self.settings, model)

    def stored_actions(self, videos: Trajectories, rows: np.ndarray | None = None) -> np.ndarray:
        """The real actions of these `rows`, or of all, in their stored form."""
        decoder, rows = self.require_decoder("infer_actions"), np.arange(len(videos)) if rows is None else rows
        return decoder.actions(Features(videos, decoder.sources), rows).cpu().numpy()


def sigma_sources(sigma: type[Decoder], model: LatentActionModel, policy: Policy) -> dict[str, Source]:
    """The one source of a decoder that the latent policy acts through."""
    return {DYNAMICS.name_of(type(model)): PolicyFeatures(model, policy) if sigma.conditions_on == "state" else model}
