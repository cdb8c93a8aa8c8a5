"""Decoding by the names that a person gave the codes."""

from dataclasses import dataclass

from latent_actions.agents.methods.base import Method
from latent_actions.data.readers.code_names import CodeNames
from latent_actions.lapo.actor import Actor


@dataclass(kw_only=True)
class NamedCodes(Method):
    """Takes the place of LAPO's own decoder stage, and needs neither labels nor an environment."""

    stages = ("data", "actions", "policy", "decoder", "finetune")
    labels = "unused"

    names: CodeNames

    def learn(self) -> Actor:
        self.model.name_codes(self.names.actions, action_space=self.names.space)
        self.metrics |= {"named_codes": len(self.names.actions), "action_names": list(self.names.invented)}
        return self.learned.require_actor("A run")
