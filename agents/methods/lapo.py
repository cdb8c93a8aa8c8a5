"""LAPO as a run's method."""

import warnings
from contextlib import closing
from dataclasses import asdict
from typing import Any

from latent_actions.agents.methods.base import Method
from latent_actions.agents.methods.grounding import decode_by_acting
from latent_actions.data import Trajectories
from latent_actions.errors import InputError
from latent_actions.identifiability.measuring import measured_fit
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.decoders.selection import decoder_class
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.labelling.blend import Blend
from latent_actions.lapo.reading import demonstrations
from latent_actions.nn.frames import Frames
from latent_actions.spaces import ActionSpec


class LapoMethod(Method):
    """Decodes the latent policy from the labels or, with none, from steps of its own."""

    title, agent_name = "latent actions", "decoded"
    stages = ("data", "actions", "policy", "decoder", "finetune")
    labels = "optional"

    def learn(self) -> Actor:
        model, settings = self.model, self.settings
        if self.labelled is None:
            with closing(self.make_env(self.explore_steps)) as env:
                own = decode_by_acting(model, env, settings.explore_steps, settings.decoder, self.videos, model.seed)
            labels, self.explored = Labels.of(own, self.action_space, model.device), len(own)
        else:
            labels = self.known
            model.learn_decoder(
                self.labelled,
                action_space=self.action_space,
                head=settings.decoder,
                finetune_policy=settings.finetune_policy,
                videos=self.videos,
            )
        fit = measured_fit(model, labels, settings.decoder, self.held_out, own_steps=self.labelled is None)
        self.metrics["fit"] = fit and asdict(fit)
        if fit and fit.warning:
            warnings.warn(fit.warning, stacklevel=1)
        return model.require_actor("A run")

    @classmethod
    def require_reader(cls, settings: Any) -> None:
        if decoder_class(settings.decoder, categorical=True).conditions_on == "state":
            raise InputError(
                f"The {settings.decoder} decoder reads the features of the policy that --budget would replace; leave "
                "out one or the other."
            )

    def read(self, videos: Trajectories, states: Frames, spec: ActionSpec) -> Demonstrations:
        model, actor = self.model, self.model.require_actor("A budget")
        labeller, reader = model.labeller or actor.decoder, model.require_dynamics("A budget")
        assert labeller is not None
        if isinstance(labeller, Blend):
            reader = self.dynamics_for(actor.config.network) or reader
        return demonstrations(labeller, reader, videos, states, spec)
