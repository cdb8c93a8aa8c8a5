"""Making an agent with an earlier run's decoder."""

from contextlib import closing
from dataclasses import asdict, dataclass

from latent_actions.agents.methods.base import Method
from latent_actions.agents.methods.exploration import explore
from latent_actions.lapo.actor import Actor
from latent_actions.lapo.decoding import decode_as_before
from latent_actions.lapo.learned import Learned
from latent_actions.lapo.reusing import suitability, with_score

CHECKED_STEPS = 512


@dataclass(kw_only=True)
class KeptDecoder(Method):
    """Takes the place of LAPO's own decoder stage. With no labels, a few steps of the new agent test the decoder."""

    stages = ("data", "actions", "policy", "decoder", "finetune")
    labels = "optional"

    earlier: Learned

    def learn(self) -> Actor:
        learned, earlier = self.learned, self.earlier
        learned.models, learned.actor, learned.decoder = earlier.models, earlier.actor, earlier.decoder
        learned.decoder_score = earlier.decoder_score
        decoded = decode_as_before(learned, self.known if self.labelled else None)
        found = suitability(learned, self.videos)
        if self.labelled:
            found = with_score(found, learned, self.labelled, "{:,} labels")
        elif self.settings.env:
            with closing(self.make_env(CHECKED_STEPS)) as env:
                seen = learned.models[0].preprocessing
                own = explore(env, seen, self.videos, CHECKED_STEPS, lambda *_: decoded, self.model.seed)
            found, self.explored = with_score(found, learned, own, "{:,} steps of the agent's own"), len(own)
        self.metrics["suitability"] = asdict(found)
        if self.settings.finetune_policy:
            with learned.trainer as trainer:
                decoded.actor.fine_tune(trainer, self.known)
        return decoded.actor
