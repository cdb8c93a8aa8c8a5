"""LAPO as a run's method."""

from contextlib import closing
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, ClassVar

from latent_actions.agents.methods.base import Method
from latent_actions.agents.methods.grounding import decode_by_acting
from latent_actions.data import Trajectories
from latent_actions.identifiability.measuring import cloning_score, measure_fit
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.decoders.ensemble import Ensemble
from latent_actions.lapo.decoders.features import Features
from latent_actions.lapo.decoders.selection import sigma_for
from latent_actions.lapo.decoding import Decoded, decode, features_of, pseudo_labels
from latent_actions.lapo.demonstrations import Demonstrations
from latent_actions.nn.frames import Frames
from latent_actions.spaces import ActionSpec


class LapoMethod(Method):
    """Fits a decoder on the labels or, with none, on steps of its own, and makes the agent with it."""

    title, agent_name = "latent actions", "decoded"
    stages: ClassVar[tuple[str, ...]] = ("data", "actions", "policy", "decoder", "finetune")
    labels = "optional"
    head: ClassVar[str] = ""
    """In place of the run's `decoder`."""
    measured: ClassVar[bool] = True

    def learn(self) -> Actor:
        learned, head = self.learned, self.head or self.settings.decoder
        decoded = self._from_own_steps(head) if self.labelled is None else self._from_labels(head)
        if decoded.validation:
            cloning = cloning_score(decoded.actor, decoded.shown, learned.trainer.rng("fit")) if decoded.shown else None
            fit = replace(measure_fit(decoded.validation, own_steps=self.labelled is None), cloning=cloning)
            self.metrics["fit"] = asdict(fit)
        return decoded.actor

    def _from_labels(self, head: str) -> Decoded:
        learned, settings, recordings = self.learned, self.settings, features_of(self.learned, self.videos)
        tuned = settings.finetune_policy
        return decode(learned, head, self.known, recordings, measure=self.measured, finetune_policy=tuned)

    def _from_own_steps(self, head: str) -> Decoded:
        with closing(self.make_env(self.explore_steps)) as env:
            decoded, self.explored = decode_by_acting(
                self.learned, env, self.settings.explore_steps, head, self.model.seed, measure=self.measured
            )
        return decoded

    @classmethod
    def why_no_budget(cls, settings: Any, labelled: bool) -> str | None:
        if (sigma := sigma_for(settings.decoder, True, None, None)) and sigma.conditions_on == "state":
            return f"the {settings.decoder} decoder reads the features of the policy that it would replace"
        return None

    @cached_property
    def decoder(self) -> Ensemble:
        return self.learned.require_decoder("A budget")

    def read(self, videos: Trajectories, states: Frames, spec: ActionSpec) -> Demonstrations:
        actor = self.learned.actor
        dynamics = self.dynamics_for(actor.config.network) if actor else None
        return pseudo_labels(self.decoder, Features(videos, self.decoder.sources), states, dynamics)
