"""LAPO as a run's method."""

from contextlib import closing
from dataclasses import asdict, replace

from latent_actions.agents.methods.base import Method
from latent_actions.agents.methods.grounding import decode_by_acting
from latent_actions.identifiability.fit import held_out_fit
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.demonstrations import Labels


class LapoMethod(Method):
    """Decodes the latent policy from the labels or, with none, from steps of its own."""

    title, agent_name = "latent actions", "decoded"
    stages = ("data", "actions", "policy", "decoder", "finetune")
    labels = "optional"

    def learn(self) -> Actor:
        model, settings = self.model, self.settings
        if self.labelled is None:
            with closing(self.make_env(self.own_steps)) as env:
                own = decode_by_acting(model, env, self.own_steps, settings.decoder, self.videos, model.seed)
            labels = Labels.of(own, self.action_space, model.device)
        else:
            labels = self.known
            model.learn_decoder(
                self.labelled,
                action_space=self.action_space,
                head=settings.decoder,
                finetune_policy=settings.finetune_policy,
                videos=self.videos,
            )
        if not labels.spec.categorical:
            fit = held_out_fit(replace(model.trainer, log_dir=None), model.require_dynamics("A run"), labels)
            self.metrics["fit"] = fit and asdict(replace(fit, own_steps=self.labelled is None))
        return model.require_actor("A run")

    @property
    def own_steps(self) -> int:
        return self.explore_steps
