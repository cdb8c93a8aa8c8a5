"""How well actions of several numbers can be read from a transition, measured on known actions that are held out."""

from dataclasses import dataclass

import numpy as np

from latent_actions.lapo.decoders.selection import decoder_class, fit_decoder
from latent_actions.lapo.demonstrations import Demonstrations, Labels
from latent_actions.lapo.dynamics.base import LatentActionModel
from latent_actions.lapo.policies.behaviour_cloning import behaviour_cloning
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer, sample_rows, threads_for

FEWEST_HELD_OUT, MOST_LABELS, MOST_STEPS = 8, 10_000, 1000
DRAWS = 200
POOR, CLOSE = 0.8, 0.02


@dataclass(frozen=True)
class Fit:
    """A decoder that is fitted on four fifths of the known actions, and scored on the rest.

    Attributes:
        name: Of the score: R² for continuous actions, and otherwise the accuracy on whole actions.
        interval: 95%, by the bootstrap.
        state_only: The score of a network that is given the same labels and the state alone.
        own_steps: Whether the actions are the agent's, so that nothing was measured on the recordings.
    """

    name: str
    score: float
    interval: tuple[float, float]
    state_only: float
    held_out: int
    own_steps: bool = False

    @property
    def statement(self) -> str:
        low, high = self.interval
        source = "steps of the agent's own" if self.own_steps else "actions"
        return (
            f"On {self.held_out:,} held-out {source}, the inverse dynamics model has an {self.name} of "
            f"{self.score:.3f} ({low:.3f} to {high:.3f}), and the state alone gives {self.state_only:.3f}."
        ) + " The recordings may be read less well, which only labels can tell." * self.own_steps

    @property
    def advice(self) -> str | None:
        if self.score >= POOR:
            return None
        if self.score < self.state_only + CLOSE:
            return "The next state adds little; raise future if actions show late, or record what they change."
        return "More known actions may help, unless part of an action has no effect, as in a dead zone."


def held_out_fit(trainer: Trainer, model: LatentActionModel, labels: Labels) -> Fit | None:
    """None where the labels are too few. Nothing that is kept learns here."""
    rng, spec = trainer.rng("fit"), labels.spec
    fitted, held_out = (part[sample_rows(np.arange(len(part.rows)), MOST_LABELS, rng)] for part in labels.split())
    if len(held_out.rows) < FEWEST_HELD_OUT:
        return None
    with threads_for(model.preprocessing):
        kind = decoder_class("auto", model.categorical, spec, len(labels.rows))
        decoder = fit_decoder(trainer, kind, model, None, fitted)
        read = model.inferred(
            labels.data, lambda found: decoder.most_likely(found.features, found.latent), held_out.rows
        )
    states = Frames(labels.data, model.preprocessing, trainer.device)
    shown = Demonstrations(states, fitted.rows, fitted.actions, spec)
    settings = Settings(policy_steps=min(MOST_STEPS, 2 * len(fitted.rows)), action_size=spec.vector_size)
    policy = behaviour_cloning(trainer, "diagnosis/state only, true actions", shown, settings)
    guessed = spec.distribution(policy.outputs(states, held_out.rows)).mode.cpu().numpy()
    inferred, actions = read.cpu().numpy(), held_out.actions.cpu().numpy()
    draws = rng.integers(len(actions), size=(DRAWS, len(actions)))
    low, high = np.percentile([spec.score(inferred[draw], actions[draw]) for draw in draws], [2.5, 97.5]).tolist()
    return Fit(spec.score_name, spec.score(inferred, actions), (low, high), spec.score(guessed, actions), len(actions))
