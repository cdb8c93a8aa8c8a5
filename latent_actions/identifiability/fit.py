"""The verdict on a decoder: its score on known actions that were held out, and what that means."""

from dataclasses import dataclass
from typing import Any

POOR, CLOSE, WORTH_MORE, DISPUTED, USUAL_LABELS = 0.8, 0.02, 0.01, 0.1, 256
MOST_NAMED = 4


@dataclass(frozen=True)
class Tried:
    """A decoder's score on the labels that were `held_out` until it was dropped, and its weight in the ensemble."""

    title: str
    score: float
    held_out: int
    weight: float


@dataclass(frozen=True)
class Missed:
    """An action that was got `right` in hardly any of its `held_out` transitions, and mostly `taken_for` another."""

    action: int
    held_out: int
    right: int
    taken_for: int


@dataclass(frozen=True)
class Fit:
    """A score on known actions that played no part in fitting or choosing the decoder.

    Attributes:
        name: Of the score: R² for continuous actions, and otherwise the accuracy on whole actions.
        interval: 95%: Wilson's for an accuracy, and otherwise by the bootstrap.
        state_only: The score of a network that is given the same labels and the state alone.
        own_steps: Whether the actions are the agent's, so that nothing was measured on the recordings.
        labels: How many actions were known.
        commonest: The accuracy of always guessing the commonest action.
        gain: How much the second half of the labels added to the score.
        cloning: The agent's score against the actions that it cloned.
        decoders: Those that were cross-validated, with the members of the ensemble first.
        disputed: After own steps, the share of the recordings on which two equally good decoders disagree.
        missed: The Discrete actions that are hardly ever decoded.
        parts: The score of each part of an action that has several.
        provisional: Whether the decoder only starts an agent whose fine-tuning relabels the recordings.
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
    decoders: tuple[Tried, ...] = ()
    disputed: float = 0
    missed: tuple[Missed, ...] = ()
    parts: tuple[float | None, ...] = ()
    provisional: bool = False

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Fit":
        """Release 87d0ca4 listed the decoders under `contest`, with an `accuracy` for their score."""
        fields = {name: value for name, value in content.items() if name in cls.__dataclass_fields__}
        listed = content.get("decoders", content.get("contest", ()))
        fields["decoders"] = tuple(
            Tried(one["title"], one.get("score", one.get("accuracy")), one["held_out"], one["weight"]) for one in listed
        )
        fields["missed"] = tuple(Missed(**one) for one in content.get("missed", ()))
        return cls(**fields)

    def shown(self, score: float) -> str:
        return f"{score:.0%}" if self.name == "accuracy" else f"{score:.3f}"

    @property
    def lines(self) -> dict[str, str]:
        """The verdict, under its labels."""
        low, high = map(self.shown, self.interval)
        # An interval of the agent's steps would be taken for one of the recordings.
        source = "steps of the agent's own" if self.own_steps else f"labels (95% interval {low} to {high})"
        chosen = [one for one in self.decoders if one.weight]
        lines = {
            "Decoder": " + ".join(one.title for one in chosen),
            self.name.capitalize(): f"{self.shown(self.score)} on {self.held_out:,} held-out {source}",
            "By part": ", ".join("constant" if part is None else self.shown(part) for part in self.parts),
            "State only": f"{self.shown(self.state_only)}, from the same actions without the next state",
            "Missed": self._missed,
            "Cloning": self.cloning is not None and f"{self.shown(self.cloning)} against the actions that were cloned",
            "Warning" if self.warning else "Advice": self.warning or self._advice,
        }
        return {label: text for label, text in lines.items() if text}

    @property
    def warning(self) -> str | None:
        """What speaks against the decoded actions, and its cure."""
        if self.provisional:
            return None
        if self.disputed > DISPUTED:
            return (
                f"Two decoders that are equally accurate on these steps disagree on {self.disputed:.0%} of the "
                f"recordings, which go where the agent had not been; fine-tune, raise explore_steps, or give labels."
            )
        more = "raise explore_steps" if self.own_steps else "give more labels"
        if self.score >= POOR:
            poor = [str(index) for index, part in enumerate(self.parts) if part is not None and part < POOR]
            cure = f"check that the observations show its effect, or {more}"
            return f"Part {', '.join(poor)} of the action is decoded poorly; {cure}." if poor else None
        if not self.own_steps and (self.labels or USUAL_LABELS) < USUAL_LABELS / 2:
            return f"The actions are decoded poorly from so few labels; give {USUAL_LABELS} labels."
        if self.interval[0] <= (self.commonest or 0):
            cause = "" if self.own_steps else "check that the labels belong to these recordings, or "
            return f"The decoder is no better than a constant guess; {cause}record what the actions change."
        if self.commonest is None and self.score < self.state_only + CLOSE:
            return "The next state adds little; raise future if actions show late, or record what they change."
        if self._more_would_help:
            return f"Many actions are decoded wrongly; {more}."
        return (
            "Many actions are decoded wrongly, and more labels would hardly help. Different actions may have the same "
            "effect, or none."
        )

    @property
    def _advice(self) -> str | None:
        if self.provisional:
            return "This decoder only starts the agent, as fine-tuning relabels the recordings. `label` still uses it."
        if self.gain is None:
            return None
        helps = "help" if self._more_would_help else "add little"
        if self.own_steps:
            return f"More steps would {helps}. The {self.name} on the recordings themselves is unknown."
        return f"More labels would {helps}."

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
            f"Action {', '.join(named)}{f', and {others} more' if others else ''}. The agent will seldom take it, "
            "which is harmless only where the two do the same."
        )
