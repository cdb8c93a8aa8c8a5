"""How well actions are read, as measured on known ones that were held out, and what that means."""

from dataclasses import dataclass, replace
from typing import Any

from latent_actions.lapo.labelling.contest import Standing

POOR, CLOSE, WORTH_MORE, DISPUTED, USUAL_LABELS = 0.8, 0.02, 0.01, 0.1, 256
SHIFTED = (
    "The labels fit the transition a row {side} than their own ({best:.0%} against {own:.0%}). {cause}, give "
    "`action_shift` as {shift}."
)
CAUSES = {
    1: {"side": "earlier", "cause": "If each row holds the action that led to it"},
    -1: {
        "side": "later",
        "cause": "That does no harm if actions take effect a step late. If each row holds the next one's action",
    },
}
MOST_NAMED = 4


@dataclass(frozen=True)
class Missed:
    """An action that was read `right` in hardly any of its `held_out` transitions, and mostly `taken_for` another."""

    action: int
    held_out: int
    right: int
    taken_for: int


@dataclass(frozen=True)
class Fit:
    """A score on known actions that the reader was not fitted on. The last eight are for Discrete actions.

    Attributes:
        name: Of the score: R² for continuous actions, and otherwise the accuracy on whole actions.
        interval: 95%: Wilson's for Discrete actions, and otherwise by the bootstrap.
        state_only: The score of a network that is given the same labels and the state alone.
        own_steps: Whether the actions are the agent's, so that nothing was measured on the recordings.
        labels: How many actions were known.
        commonest: The accuracy of always guessing the commonest action.
        gain: How much accuracy, by the Brier score, the second half of the labels added.
        cloning: How often the agent takes the action that is read in held-out recordings.
        shift: An `action_shift` that fits the labels clearly better, with its accuracy and that of none.
        contest: The candidates, those that were kept first.
        disputed: After own steps, the share of the recordings that two equally good candidates read differently.
        missed: The actions that are hardly ever read.
    """

    name: str
    score: float
    interval: tuple[float, float]
    state_only: float
    held_out: int
    own_steps: bool = False
    labels: int | None = None
    commonest: float | None = None
    gain: float | None = None
    cloning: float | None = None
    shift: tuple[int, float, float] | None = None
    contest: tuple[Standing, ...] = ()
    disputed: float = 0
    missed: tuple[Missed, ...] = ()

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Fit":
        contest = tuple(Standing(**one) for one in content.get("contest", ()))
        return replace(
            cls(**content), contest=contest, missed=tuple(Missed(**one) for one in content.get("missed", ()))
        )

    @property
    def statement(self) -> str:
        low, high = self.interval
        source = "steps of the agent's own" if self.own_steps else "actions"
        if self.commonest is None:
            measured = (
                f"On {self.held_out:,} held-out {source}, the inverse dynamics model has an {self.name} of "
                f"{self.score:.3f} ({low:.3f} to {high:.3f}), and the state alone gives {self.state_only:.3f}."
            )
        else:
            measured = (
                f"Actions are read right {self.score:.0%} of the time ({100 * low:.0f} to {100 * high:.0f}), on "
                f"{self.held_out:,} held-out {source}; the state alone gives {self.state_only:.0%}."
            )
        return measured + " The recordings may be read better or worse, which only labels can tell." * self.own_steps

    @property
    def warning(self) -> str | None:
        """What speaks against the actions that were read, and its cure."""
        if self.shift:
            shift, best, own = self.shift
            return SHIFTED.format(**CAUSES[shift], shift=shift, best=best, own=own)
        if self.disputed > DISPUTED:
            return (
                f"Readers that do equally well on these steps differ on {self.disputed:.0%} of the recordings, which "
                f"go where the agent has not been; give {USUAL_LABELS} labels."
            )
        if self.score >= POOR:
            return None
        if self.commonest is None:
            if self.score < self.state_only + CLOSE:
                return "The next state adds little; raise future if actions show late, or record what they change."
            return "More known actions may help, unless part of an action has no effect, as in a dead zone."
        if not self.own_steps and (self.labels or 0) < USUAL_LABELS / 2:
            return f"The actions are read poorly from so few labels; give {USUAL_LABELS} labels."
        if self.interval[0] <= self.commonest:
            cause = "" if self.own_steps else "check that the labels belong to these recordings, or "
            return (
                f"The actions are read no better than by guessing the commonest ({self.commonest:.0%}); {cause}"
                "record observations that show what the actions do."
            )
        if self._more_would_help:
            return f"Many actions are misread; {'raise explore_steps' if self.own_steps else 'give more labels'}."
        return (
            "Many actions are misread, and more labels would hardly help: different actions may have the same effect."
        )

    @property
    def advice(self) -> str | None:
        """The `warning`, or else what would help, and which stage limits the return."""
        more = "steps" if self.own_steps else "labels"
        helps = None if self.gain is None else f"More {more} would {'help' if self._more_would_help else 'add little'}."
        return " ".join(filter(None, [self.warning or helps, self._missed, self._limit])) or None

    @property
    def _more_would_help(self) -> bool:
        return self.gain is None or self.gain >= WORTH_MORE

    @property
    def _missed(self) -> str | None:
        if not self.missed:
            return None
        named = [
            f"{one.action} is taken for {one.taken_for} ({one.right} of {one.held_out:,} right)"
            for one in self.missed[:MOST_NAMED]
        ]
        others = len(self.missed) - len(named)
        return (
            f"The agent will seldom take an action that is not read: {', '.join(named)}"
            f"{f', and {others} more' if others else ''}. That is harmless only where the two do the same."
        )

    @property
    def _limit(self) -> str | None:
        if self.cloning is None:
            return None
        agrees = f"the agent takes {self.cloning:.0%} of the actions that are read in held-out recordings"
        if min(self.score, self.cloning) >= 1 - CLOSE:
            return f"The demonstrator is the limit: {agrees}."
        if self.cloning < self.score:
            return f"Cloning is the limit, unless the demonstrator itself acts at random so often: {agrees}."
        return f"Reading is the limit: {agrees}."
