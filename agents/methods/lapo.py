"""LAPO as a run's method."""

from contextlib import closing

from latent_actions.agents.methods.base import Method
from latent_actions.agents.methods.grounding import ground
from latent_actions.lapo.actor import Actor


class LapoMethod(Method):
    """Decodes the latent policy from the labels or, with none, from steps of its own."""

    title, agent_name = "latent actions", "decoded"
    stages = ("data", "actions", "policy", "decoder", "finetune")
    labels = "optional"

    def learn(self) -> Actor:
        model, settings = self.model, self.settings
        if self.labelled is None:
            with closing(self.make_env(self.own_steps)) as env:
                ground(model, env, self.own_steps, head=settings.decoder, videos=self.videos)
        else:
            model.learn_decoder(
                self.labelled,
                action_space=self.action_space,
                head=settings.decoder,
                finetune_policy=settings.finetune_policy,
                videos=self.videos,
            )
        return model.require_actor("A run")

    @property
    def own_steps(self) -> int:
        return self.settings.explore_steps if self.labelled is None else 0
