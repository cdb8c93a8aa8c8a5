"""Using a trained model on other recordings."""

from dataclasses import dataclass, fields, replace

from latent_actions.data import Trajectories
from latent_actions.errors import InputError
from latent_actions.lapo.dynamics.selection import error_left
from latent_actions.lapo.learned import Learned
from latent_actions.lapo.settings import Settings
from latent_actions.training.settings import TrainingSettings

ERROR_FACTOR, ERROR_MARGIN, SCORE_MARGIN = 2.0, 0.05, 0.1
"""A model suits new recordings unless its error grows by both of the first two, or its decoder loses the third."""
FREE = {"action_steps", "network", *(field.name for field in fields(TrainingSettings))}
"""With those of the policy, the settings that do not shape stage 1's model."""


@dataclass(frozen=True)
class Suitability:
    """How a model does on new recordings, beside how it did on its own, where that was stored.

    Attributes:
        error, own_error: The forward dynamics model's, from 0 for none to 0.5 for that of predicting no change.
        score, own_score: The decoder's accuracy or R² on known actions, which are `scored_on` labels or own steps.
    """

    error: float
    own_error: float | None = None
    score: float | None = None
    own_score: float | None = None
    scored_on: str = ""

    @property
    def suits(self) -> bool | None:
        """None if there is nothing to compare with."""
        found = []
        if self.own_error is not None:
            found.append(self.error <= max(ERROR_FACTOR * self.own_error, self.own_error + ERROR_MARGIN))
        if self.score is not None and self.own_score is not None:
            found.append(self.score >= self.own_score - SCORE_MARGIN)
        return all(found) if found else None

    def __str__(self) -> str:
        def beside(value: float, own: float | None) -> str:
            return f"{value:.2f}" + ("" if own is None else f", against {own:.2f} before")

        figures = f"Its prediction error is {beside(self.error, self.own_error)}."
        if self.score is not None:
            figures += f" On {self.scored_on}, its decoder scores {beside(self.score, self.own_score)}."
        if self.suits is None:
            return f"The model is too old to say how it did on its own recordings. {figures}"
        if self.suits:
            return f"The model suits these recordings. {figures}"
        return f"The model does not suit these recordings. {figures} Let it go on learning with --keep-training."


def suitability(learned: Learned, videos: Trajectories) -> Suitability:
    """It uses any actions that `videos` have."""
    model = learned.require_dynamics("suitability")
    found = Suitability(
        error_left(model, videos.without_actions(), learned.trainer.rng("suitability")), learned.error_left
    )
    return with_score(found, learned, videos, "{:,} labels") if learned.actor and videos.labelled.any() else found


def with_score(found: Suitability, learned: Learned, known: Trajectories, scored_on: str) -> Suitability:
    spec, rows = learned.require_actor("suitability").config.actions, known.labelled.nonzero()[0]
    spec.require_within(known.actions[rows])
    rows = rows[:: -(-len(rows) // 2000)]
    score = spec.score(learned.stored_actions(known, rows), known.actions[rows])
    return replace(found, score=score, own_score=learned.decoder_score, scored_on=scored_on.format(len(rows)))


def settings_after(stored: Settings, asked: Settings, name: str) -> Settings:
    """Those of stage 1 as the model called `name` has them, and the others as they are `asked` for."""
    usual, free = Settings(), {f.name for f in fields(Settings) if f.name in FREE or f.name.startswith("policy_")}
    for setting in (field.name for field in fields(Settings) if field.name not in free):
        if (wanted := getattr(asked, setting)) not in (getattr(usual, setting), own := getattr(stored, setting)):
            raise InputError(f"{setting} is {wanted} and {name} was trained with {own}; leave it out.")
    free -= {"policy_history"} if asked.policy_history == "auto" else set()
    return replace(stored, **{setting: getattr(asked, setting) for setting in free})
